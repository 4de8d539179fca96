"""The hardware makers' own tests: perftest between two nodes' RDMA adapters, and DCGM's on one node's GPUs."""

from __future__ import annotations

import re
import shutil
import time
from typing import TypedDict

from clusterctl.node import network
from clusterctl.node.deadlines import last_line, run_within
from clusterctl.node.doctor.adapters import Port
from clusterctl.node.refusal import Refusal

_PERFTEST = "ib_write_bw"
_PERFTEST_SECONDS = 30
_DCGM_SECONDS = 180
# Bytes, iterations, peak, average and message rate.
_RESULT = re.compile(r"^ *\d+\s+\d+\s+[\d.]+\s+([\d.]+)\s+[\d.]+\s*$", re.MULTILINE)
_DCGM_ROW = re.compile(r"^\| ([^|]*?) *\| (.*?) *\|$", re.MULTILINE)
_DCGM_VERDICT = re.compile(r"(Pass|Fail|Warn|Skip)\b")


class Test(TypedDict):
    name: str
    verdict: str  # Pass, Fail, Warn or Skip
    detail: str


def perftest_ports(address: str, count: int) -> list[int]:
    """Free ones, on which the two ends of each test will meet."""
    if not shutil.which(_PERFTEST):
        raise Refusal(f"there is no {_PERFTEST}", "Install the package perftest.")
    claims = [network.claim_port(address) for _ in range(count)]
    ports = [claim.getsockname()[1] for claim in claims]
    for claim in claims:
        claim.close()
    return ports


def perftest(adapter: Port, port: int, server: str | None) -> float:
    """Bytes a second. Without `server`, this is the end that is written to."""
    argv = [_PERFTEST, "-d", adapter["device"], "-i", adapter["number"], "-p", str(port), "-s", str(1024 * 1024)]
    argv += ["-D", "2", "-F", "--report_gbits", *filter(None, [server])]
    timeout = time.monotonic() + _PERFTEST_SECONDS / 3
    while True:
        result = run_within(argv, _PERFTEST_SECONDS)
        if found := _RESULT.search(result.out):
            return float(found[1]) * 1e9 / 8
        is_early = server and "Couldn't connect" in result.out + result.err
        if not is_early or time.monotonic() > timeout:
            raise Refusal(f"{_PERFTEST} on {adapter['device']} failed: {last_line(result.err or result.out)}")
        time.sleep(0.2)


def dcgm() -> list[Test] | None:
    """Its shortest diagnostic."""
    if not shutil.which("dcgmi"):
        return None
    result = run_within(["dcgmi", "diag", "-r", "1"], _DCGM_SECONDS)
    if not (tests := dcgm_tests(result.out)):
        fix = "Start its host engine: sudo systemctl start nvidia-dcgm"
        raise Refusal(f"dcgmi ran no test: {last_line(result.out + result.err)}", fix)
    return tests


def dcgm_tests(table: str) -> list[Test]:
    """The rows that follow a test's own give its reasons."""
    tests: list[Test] = []
    for name, text in _DCGM_ROW.findall(table):
        if name and (verdict := _DCGM_VERDICT.match(text)):
            tests.append({"name": name, "verdict": verdict[1], "detail": text[verdict.end() :].strip(" -")})
        elif tests and not text.endswith(": Pass"):
            tests[-1]["detail"] = f"{tests[-1]['detail']} {text}".strip()[:300]
    return tests
