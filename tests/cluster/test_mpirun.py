"""Debian's Open MPI, on nodes that have no keys for each other."""

import json

import pytest

from harness import Lab, eventually, processes_of

pytestmark = [pytest.mark.root, pytest.mark.slow]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("mpi"), "light", 2) as lab:
        ctl = lab.admit(lab.owner)
        lab.without_mpi = ctl("launch", ctl.job("true", launcher="mpirun"), status=1).stderr
        install = "apt-get -qq update && apt-get -qqy --no-install-recommends install openmpi-bin python3-mpi4py"
        ctl("exec", "--become", "--", install)
        yield lab


def test_a_node_without_it_is_named(lab):
    assert "node[1-2]: there is no mpirun on the job's PATH\n  Run 'clusterctl bootstrap'" in lab.without_mpi


def test_an_all_reduce_on_uneven_nodes(user, lab):
    ctl = lab.admit(user, nodes={"node2": {"slots": 2}})
    output = ctl("launch", ctl.job("all_reduce.py", "mpi4py", launcher="mpirun"), "--follow").stdout
    assert sorted(line for line in output.splitlines() if " rank " in line) == [
        f"[{node} rank {rank}] {rank} of 3 on {node}: sum 6" for rank, node in enumerate(["node1", "node2", "node2"])
    ]


def test_each_rank_has_its_own_nodes_environment_and_its_words_as_written(ctl):
    words = ["two words", "$HOME", "", "'"]
    job = ctl.job("report.py", *words, launcher="mpirun", secrets=["TOKEN"], env={"MINE": "{{ node }}"})
    run = ctl.json("launch", job, env={"TOKEN": "brief"})["id"]
    ctl("wait", run)
    seen = {record["rank"]: json.loads(record["text"]) for record in ctl.records(run, "--rank", "0,1")}
    names = ("RANK", "OMPI_COMM_WORLD_RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MINE", "TOKEN")
    assert [seen[1]["env"][name] for name in names] == ["1", "1", "0", "2", "10.77.0.1", "node2", "***"]
    assert (seen[1]["argv"], seen[1]["cwd"]) == (words, f"/home/lab/clusterctl/{run}")


def test_a_rank_on_another_node_is_blamed(ctl):
    run = ctl.launch("crash.py", 1, "exception", "/tmp/crashed", launcher="mpirun")
    cause = ctl.json("wait", run, status=1)["cause"]
    assert (cause["node"], cause["rank"]) == ("node2", 1)
    eventually(lambda: not processes_of(run), seconds=10)


def test_stop_gives_every_rank_its_term_and_leaves_nothing(ctl, lab):
    run = ctl.launch("linger.py", "daemon", launcher="mpirun", stop_grace="2s")
    ctl.await_lines(run, "ready", 2)
    assert "orted" in lab.ssh("node2", "ps -u lab -o comm=")
    assert ctl.json("stop", run)["state"] == "stopped"
    assert ctl.lines(run).count("got TERM") == 2
    assert not processes_of(run)
    assert not {"orted", "sleep"} & set(lab.ssh("node2", "ps -u lab -o comm=").split())
