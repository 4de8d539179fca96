"""Input past a limit is refused with a reason and a place, and real templates are not."""

import gc
import json
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from clusterctl import nodeset
from clusterctl.documents.values import Text
from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.loader import load_inventory
from clusterctl.runs.job.model import load_job
from clusterctl.templating import watchdog
from clusterctl.templating.ansible import playbook_scope, render_file
from harness import FIXTURES

INVENTORY = load_inventory(FIXTURES / "format-1/inventory.yaml")
TOO_LARGE = r"too large: the limit is (64 MiB of text or 5,000,000 items|4,300 digits)"
TOO_SLOW = r"takes more than the limit of 0.05 s"
NESTED_LOOPS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


@pytest.fixture(autouse=True)
def capped_memory():
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 1024**3, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.fixture
def short_allowance(monkeypatch):
    monkeypatch.setattr(watchdog, "MAX_SECONDS", 0.05)


def in_playbook(source, **variables):
    return playbook_scope(variables).resolve(Text(source, Place("play.yml", 7)))


@pytest.fixture
def in_job(tmp_path):
    def program(**keys):
        (tmp_path / "job.yaml").write_text(json.dumps({"command": ["x"]} | keys))
        return load_job(tmp_path / "job.yaml", INVENTORY, {}, ()).program()

    return program


@pytest.mark.parametrize(
    "expression",
    [
        "9**(9**9)",
        "10**4000 * 10**4000",
        "'x' * 10**10",
        "10**10 * [1]",
        "[[1] * 9999] * 9999",
        "['x' * 10**6] * 1000",
        "'x' | center(1500000000)",
        "'x'.ljust(1500000000)",
        "'1'.zfill(1500000000)",
        "'%1500000000d' % 1",
        "'%*d' % (1500000000, 1)",
        "'%.1500000000f' | format(1.0)",
        "'{:>1500000000}'.format(1)",
        "'{:{}}'.format(1, 1500000000)",
        "'{a:1500000000}'.format_map({'a': 1})",
        "('x' * 10**6) | replace('x', 'y' * 10**6)",
        "('x' * 10**6).replace('', 'y' * 10**6)",
        "('x' * 10**4) | regex_replace('x', 'y' * 10**6)",
        "range(9999) | join('x' * 10**6)",
        "('x' * 10**6).join(range(9999) | map('string'))",
        "('a\n' * 1000) | indent(10**7)",
        "[1] | batch(10**10, 0) | list",
        "[[1]] | to_json(indent=10**10)",
        "(1).to_bytes(10**10, 'big')",
    ],
)
def test_a_huge_value_is_never_made(expression, in_job):
    with pytest.raises(BadInput, match=f"play.yml:7: .*{TOO_LARGE}"):
        in_playbook("{{ " + expression + " }}")
    with pytest.raises(BadInput, match=f"job.yaml:1: .*{TOO_LARGE}"):
        in_job(command=["x", "{{ " + expression + " }}"])


@pytest.mark.parametrize(
    "expression",
    [
        "range(20) | permutations",
        "range(60) | combinations(30)",
        "range(999) | product(range(999), range(999))",
        "[1] | product(repeat=10**9)",
        "'a' | comment(prefix_count=10**10)",
        "query('nested', range(999), range(999), range(999))",
        "query('sequence', 'end=99999999999999999999')",
        "query('sequence', 'end=9 format=%1500000000d')",
        "lookup('file', '/dev/zero')",
        "lookup('pipe', 'yes')",
        "'x' | password_hash(rounds=999999999)",
    ],
)
def test_ansibles_own_filters_and_lookups_have_limits(expression):
    with pytest.raises(BadInput, match=r"play.yml:7: .*the limit"):
        in_playbook("{{ " + expression + " }}")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (NESTED_LOOPS, TOO_SLOW),
        ("{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}", TOO_SLOW),
        ("{{ ('a' * 40 ~ '!') is match('(a+)+$') }}", TOO_SLOW),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", f"nested too deeply|{TOO_SLOW}"),
    ],
)
def test_endless_work_in_a_file_is_stopped_at_its_line(source, reason, tmp_path, in_job, short_allowance):
    (tmp_path / "t.j2").write_text(f"first\n{source}")
    with pytest.raises(BadInput, match=f"t.j2:2: .*({reason})"):
        render_file(tmp_path / "t.j2", playbook_scope({}))
    with pytest.raises(BadInput, match=f"t.j2:2: .*({reason})"):
        in_job(files={"made": "t.j2"})
    assert signal.getitimer(signal.ITIMER_PROF) == (0, 0)


def on_another_thread(work, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


@pytest.mark.parametrize(
    "source",
    [
        NESTED_LOOPS,
        "{{ ('a' * 40 ~ '!') is match('(a+)+$') }}",
        "{{ ('a' * 40 ~ '!') | regex_replace('(a+)+$', '') }}",
        "{{ ('a' * 40 ~ '!') | regex_search('(a+)+$') }}",
        "{{ ('a' * 40 ~ '!') | regex_findall('(a+)+$') }}",
        "{{ query('inventory_hostnames', 'all:!~(a+)+$') }}",
    ],
)
def test_endless_work_is_stopped_on_a_thread_that_gets_no_signals(source, short_allowance):
    def work():
        with pytest.raises(BadInput, match=f"play.yml:7: .*{TOO_SLOW}"):
            in_playbook(source, groups={"all": ["a" * 40 + "-"]})
        return in_playbook("{{ 'gpu7' | regex_replace('[a-z]+', 'n') }}")

    before = signal.getsignal(signal.SIGPROF), list(gc.callbacks), psutil.Process().children()
    assert on_another_thread(work) == "n7"
    assert (signal.getsignal(signal.SIGPROF), gc.callbacks, psutil.Process().children()) == before


def test_memory_is_limited_on_such_a_thread(monkeypatch):
    monkeypatch.setattr(watchdog, "MAX_BYTES", 50 * 1024**2)
    source = "{% set l = [] %}{% for a in range(800) %}{{ l.append('x' * 10**6 ~ a) }}{% endfor %}"
    with pytest.raises(BadInput, match=TOO_LARGE):
        on_another_thread(in_playbook, source)


@pytest.mark.parametrize("run", [lambda work: work(), on_another_thread], ids=["main", "other"])
def test_what_another_thread_allocates_does_not_count(run, monkeypatch):
    monkeypatch.setattr(watchdog, "MAX_BYTES", 20 * 1024**2)

    def calculate():
        end = time.thread_time() + 0.15
        while time.thread_time() < end:
            pass

    def work():
        calculate()
        dataset = on_another_thread(lambda: b"x" * 60 * 1024**2)
        calculate()
        return len(dataset)

    assert run(lambda: watchdog.limited(work, object(), None)) == 60 * 1024**2


@pytest.mark.parametrize("run", [lambda work: work(), on_another_thread], ids=["main", "other"])
def test_collecting_garbage_is_neither_counted_nor_interrupted(run, short_allowance):
    finished = []

    class Slow:
        def __del__(self):
            end = time.thread_time() + 0.2
            while time.thread_time() < end:
                pass
            finished.append(True)

    def work():
        garbage = Slow()
        garbage.itself = garbage
        del garbage
        gc.collect()
        return finished

    assert run(lambda: watchdog.limited(work, object(), None)) == [True]


@pytest.mark.parametrize("step", ["{{ V }}{{ V }}", "{{ [V, V] }}"])
def test_a_jobs_variables_that_each_double_the_last(step, in_job, short_allowance):
    doubling = {f"v{n}": step.replace("V", f"v{n + 1}") for n in range(30)} | {"v30": "x"}
    with pytest.raises(BadInput, match=f"job.yaml:1: .*{TOO_SLOW}"):
        in_job(vars=doubling, command=["x", "{{ v0 }}"])


def test_many_large_values_are_refused_though_each_is_within_the_limit(monkeypatch):
    monkeypatch.setattr(watchdog, "MAX_BYTES", 50 * 1024**2)
    with pytest.raises(BadInput, match=TOO_LARGE):
        in_playbook("{% set l = [] %}{% for a in range(800) %}{{ l.append('x' * 10**6 ~ a) }}{% endfor %}")


def test_the_next_node_does_not_spend_the_allowance_again_but_may_succeed(monkeypatch, short_allowance):
    written = Text(NESTED_LOOPS.replace("99999", "n") + "done", Place("play.yml", 7))
    for allowance in (0.05, 3600):
        monkeypatch.setattr(watchdog, "MAX_SECONDS", allowance)
        with pytest.raises(BadInput, match=TOO_SLOW):
            playbook_scope({"n": 99999}).resolve(written)
    assert playbook_scope({"n": 2}).resolve(written) == "done"


def test_the_allowance_grows_with_the_nodes_that_are_read(tmp_path, short_allowance):
    address = Text("10.0.{{ n // 256 }}.{{ n % 256 }}", Place("all.yml", 1))
    hostvars = {f"gpu{n}": playbook_scope({"n": n, "address": address}) for n in range(10_000)}
    (tmp_path / "hosts.j2").write_text(
        "{% for name in hostvars %}{{ hostvars[name].address }} {{ name }}\n{% endfor %}"
    )
    lines = render_file(tmp_path / "hosts.j2", playbook_scope({"hostvars": hostvars})).splitlines()
    assert (len(lines), lines[-1]) == (10_000, "10.0.39.15 gpu9999")


def test_the_allowance_grows_with_the_input(short_allowance):
    text = "".join(f"- {{name: n{n}, note: some words about it}}\n" for n in range(3000))
    assert in_playbook("{{ text | from_yaml | length }}", text=text) == 3000
    source = "{% for line in lines %}{{ line | regex_replace('n.*', 'x') }}{% endfor %}"
    assert in_playbook(source, lines=[f"n{n}" for n in range(50_000)]) == "x" * 50_000


def test_a_line_for_every_pair_of_nodes(short_allowance):
    source = "{% for a in groups.all %}{% for b in groups.all if a != b %}x{% endfor %}{% endfor %}"
    assert len(in_playbook(source, groups={"all": [f"gpu{n}" for n in range(1000)]})) == 999_000


def test_hashing_a_password_is_slow_on_purpose_and_does_not_count(short_allowance):
    assert in_playbook("{{ 'x' | password_hash }}").startswith("$6$rounds=656000$")


def test_what_is_sized_first_still_gives_its_value(in_job):
    source = "{{ '-'.join([1, 2] | map('string')) }} {{ '%*d|%s' % (3, 1, 'a') }} {{ '{:>3}{a}'.format(1, a=2) }}"
    source += " {{ [{'k': 1}, {'k': 2}] | join(',', attribute='k') }} {{ [[1], [2]] | sum(start=[]) }} {{ 2**-1 }}"
    assert in_playbook(source) == in_job(command=["x", source])["command"][1] == "1-2   1|a   12 1,2 [1, 2] 0.5"


@pytest.mark.parametrize(
    "source",
    [
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
        "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
        f"a: &a {'x' * 10**6}\nb: [{'*a,' * 2000}]",
        f"[{'1,' * 4_000_000}]",
    ],
    ids=["lists", "merges", "text", "no aliases"],
)
def test_yaml_that_unfolds_too_far(source):
    with pytest.raises(BadInput, match=r"vars.yml:\d+: unfolds to more than 500,000 values, 64 MiB of text"):
        parse_yaml(source, "vars.yml")


@pytest.mark.parametrize("pattern", ["x" * 10**6 + "[1-99999]", f"x[{'1,' * 10**6}1]"], ids=["long", "many"])
def test_a_huge_range_gets_a_short_refusal(pattern):
    with pytest.raises(BadInput, match="past the limit") as refusal:
        nodeset.expand(pattern)
    assert len(str(refusal.value)) < 200
