"""Describing a failure, and telling the one that began it from those that followed."""

from __future__ import annotations

import functools
import hashlib
import re
import signal
from typing import Iterable, Mapping, Sequence

from clusterctl.node.run.diagnosis import launcher_output, signature_match
from clusterctl.node.run.diagnosis.error_lines import KEPT_CHARACTERS, closing_lines, error_lines_of
from clusterctl.node.run.diagnosis.signature_match import Match
from clusterctl.node.run.model import rank_sets
from clusterctl.node.run.model.causes import ROLES, Cause, Echoes, cause
from clusterctl.node.run.model.spec import Signature

MAX_EVIDENCE = 8
_MAX_ECHO_NODES = 32
_SOURCE_LINE = re.compile(r"\[[^\]]*\.(?:cc|cpp|h):\d+\] ")
# Exceptions that are about a program's data, and often repeat it. No driver or network raises them.
_ABOUT_DATA = re.compile(r"[\w.]*(?:Value|Key|Index|Type|Attribute|Assertion|Lookup|Decode|Encode|Validation)Error: ")
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
_CRASH_FIX = "Native code crashed. Check that the job's compiled packages were built for this torch, CUDA and CPU."
_SIGNAL_FIX = "clusterctl did not send that signal. Find out what did: a person, a scheduler or a memory daemon."
_SILENCE_FIX = (
    "Read the silent ranks' last lines: one may have hung, or exited early with status 0. "
    "If there are none, check the network between the nodes."
)


def exit_cause(node: str, rank: int | None, code: int, tail: list[str], signatures: Sequence[Signature] = ()) -> Cause:
    if rank is None:
        return _of_mixed_output("launcher", node, "the launcher", code, tail, signatures)
    return _of_exit(None, node, rank, f"rank {rank}", code, tail, signatures)


def script_cause(node: str, code: int, tail: list[str], signatures: Sequence[Signature] = ()) -> Cause:
    return _of_mixed_output(None, node, "the command", code, tail, signatures)


def step_cause(node: str, name: str, code: int, tail: list[str], signatures: Sequence[Signature] = ()) -> Cause:
    return _of_exit("step", node, None, f"the step '{name}'", code, tail, signatures)


def clean_exit_cause(node: str, rank: int | None, tail: list[str], signatures: Sequence[Signature]) -> Cause | None:
    """For the frameworks that give up with status 0."""
    fitting = signature_match.matches(signatures, "clean_exit", closing_lines(tail))
    if not (match := next(filter(_is_sure, fitting), None)):
        return None
    who = "the command" if rank is None else f"rank {rank}"
    found = cause("exit", node, f"{who} gave up, though with status 0: {match.line[:KEPT_CHARACTERS]}", rank)
    return {**signature_match.classified(found, match.signature), "code": 0, "fingerprint": match.signature["name"]}


def drain_reason(fault: Cause) -> str:
    """The node's own evidence, which stands first."""
    return fault["evidence"][0].partition(": ")[2] if fault["evidence"] else fault["message"]


def _of_mixed_output(
    kind: str | None, node: str, who: str, code: int, tail: list[str], signatures: Sequence[Signature]
) -> Cause:
    failures = (
        _of_exit(kind, node, None, who, status, lines, signatures)
        if rank is None
        else exit_cause(node, rank, status, lines, signatures)
        for rank, status, lines in launcher_output.endings(tail, code)
    )
    return functools.reduce(merged, failures)


def _of_exit(
    kind: str | None, node: str, rank: int | None, who: str, code: int, tail: list[str], signatures: Sequence[Signature]
) -> Cause:
    how = f"was killed by {_signal_name(-code)}" if code < 0 else f"exited with status {code}"
    errors = error_lines_of(tail, code)
    fitting = filter(_is_genuine, signature_match.matches(signatures, "output", [*errors.relevant, how]))
    # A crash is its own explanation, unless it comes of a dead peer or a dead GPU.
    is_crash = -code in _CRASHES
    match = next((each for each in fitting if not is_crash or each.signature["role"] != "root"), None)
    message = None if is_crash else errors.exception
    if match and match.line != how and match.line in errors.relevant:
        message = match.line
    found = cause(kind or ("signal" if code < 0 else "exit"), node, f"{who} {how}", rank)
    found["tail"], found["code"] = errors.shown, code
    found["evidence"] = [f"{node}: {line}" for line in signature_match.skipped(signatures)][:MAX_EVIDENCE]
    if message:
        found["message"] += f": {message[:KEPT_CHARACTERS]}"
    if match:
        found = signature_match.classified(found, match.signature)
        # A guess may cost a restart, since the same fault twice ends the run. It may not cost the run.
        found["restartable"] |= not any(
            map(_is_sure, signature_match.matches([match.signature], "output", [*errors.final, how]))
        )
    elif code == -signal.SIGABRT:
        found["role"] = "error"  # That is how an exception in C++ ends, a bystander's too.
    elif code < 0:
        found["fix"] = _CRASH_FIX if is_crash else _SIGNAL_FIX
    if (code < 0 and not is_crash and code != -signal.SIGABRT) or code in (128 + signal.SIGKILL, 128 + signal.SIGTERM):
        found["fingerprint"] = None
    else:
        where = node if match and match.signature["faults_node"] else errors.place.rpartition("/")[2]
        found["fingerprint"] = fingerprint(found["kind"], str(code), where, _without_particulars(message or ""))
    return found


def _is_inside_data_error(match: Match) -> bool:
    named = _ABOUT_DATA.match(match.before)
    return bool(named and match.before[named.end() :])


def _is_genuine(match: Match) -> bool:
    """Not if the matched text is only repeated, from the program's data or its source."""
    if _is_inside_data_error(match):
        return not match.is_quoted and match.signature["role"] == "root"
    return not (match.is_quoted and match.before[:1].isspace())


def _is_sure(match: Match) -> bool:
    return not match.is_quoted and not _is_inside_data_error(match)


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _without_particulars(message: str) -> str:
    """Addresses, sizes and ranks differ between attempts. The number of the collective that timed out need not."""
    return re.sub(r"(SeqNum=\d+)|0x[0-9a-f]+|\d+|/[^\s'\"]*/", lambda match: match[1] or "", message)


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:16]


def merged(known: Cause | None, new: Cause) -> Cause:
    """By role first and by order of arrival second: a bystander often exits before the rank at fault."""
    if known is None:
        return new
    lead = ROLES.index(known["role"]) - ROLES.index(new["role"])
    is_same = (known["node"], known["rank"]) == (new["node"], new["rank"])
    is_examined = is_same and not set(new["evidence"]) <= set(known["evidence"])
    winner, loser = (new, known) if lead > 0 or (lead == 0 and is_examined) else (known, new)
    return {
        **winner,
        "evidence": list(dict.fromkeys(winner["evidence"] + loser["evidence"]))[:MAX_EVIDENCE],
        "echoes": _with_echoes(winner["echoes"], loser["echoes"] if is_same else _as_echoes(loser), winner["rank"]),
        "stacks": winner["stacks"] or loser["stacks"],
    }


def likeliest(failures: Iterable[Cause]) -> Cause | None:
    return functools.reduce(merged, failures, None)


def _as_echoes(failure: Cause) -> Echoes:
    """Its echoes, once it has become one of them."""
    rank, node = failure["rank"], failure["node"]
    own: Echoes = {"ranks": "", "nodes": [], "message": None, "others": ""}
    if failure["role"] in ("echo", "wrapper"):
        own["message"] = _SOURCE_LINE.sub("", failure["message"].partition(": ")[2]) or None
        own["ranks"], own["nodes"] = ("", [node] if node else []) if rank is None else (str(rank), [])
    elif rank is not None and failure["code"] is not None:
        own["others"] = str(rank)
    return _with_echoes(own, failure["echoes"], None)


def _with_echoes(first: Echoes, second: Echoes, but: int | None) -> Echoes:
    left_out = 0 if but is None else 1 << but
    echoing = (rank_sets.read(first["ranks"]) | rank_sets.read(second["ranks"])) & ~left_out
    others = (rank_sets.read(first["others"]) | rank_sets.read(second["others"])) & ~left_out
    return {
        "ranks": rank_sets.written(echoing),
        "nodes": sorted({*first["nodes"], *second["nodes"]})[:_MAX_ECHO_NODES],
        "message": first["message"] or second["message"],
        "others": rank_sets.written(others),
    }


def concluded(found: Cause, ranks_by_node: Mapping[str, Sequence[int]]) -> Cause:
    """Once no more can arrive. If all that came were echoes, suspicion falls on the ranks that printed nothing."""
    if found["role"] != "echo":
        return found
    echoes = _as_echoes(found)
    reported = rank_sets.read(echoes["ranks"])
    quiet = {node: rank_sets.of(own) & ~reported for node, own in ranks_by_node.items() if node not in echoes["nodes"]}
    nodes = [node for node, ranks in quiet.items() if ranks] if len(echoes["nodes"]) < _MAX_ECHO_NODES else []
    silent = sum(quiet[node] for node in nodes)
    message = "there were only echoes, and no rank gave a cause of its own"
    return {
        **found,
        "node": nodes[0] if len(nodes) == 1 else None,
        "rank": rank_sets.only(silent),
        "message": f"{message}; {rank_sets.named(silent)} stayed silent" if silent else message,
        "tail": [],
        "role": "silence",
        "fix": found["fix"] or _SILENCE_FIX,
        "echoes": echoes,
        "code": None,
        "pid": None,
    }
