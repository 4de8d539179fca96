"""Python environments: reading definitions, comparing nodes, and replacing checkouts."""

import asyncio
import hashlib
import subprocess
from pathlib import Path

import pytest

from clusterctl.environments import plan
from clusterctl.environments.config import ConfigReader
from clusterctl.errors import BadInput, Place
from clusterctl.node.environments import checkouts, conda, constraints, installer, status
from clusterctl.node.environments.activated import Activated
from clusterctl.node.environments.installed import Environment
from clusterctl.node.environments.offline import dependencies
from clusterctl.node.environments.runner import ProgramFailed, open_runner
from clusterctl.node.modules import task
from clusterctl.node.refusal import Refusal
from clusterctl.session.agent import Agent
from clusterctl.ssh.programs import local_connection
from harness import REPOSITORY
from package_sources import QUIET_TASK, Sources

COMMIT = "a" * 40


def config_for(folder, **variables):
    settings = {"clusterctl_wheels_from": "nodes", "clusterctl_python": "python3"} | variables
    return ConfigReader(folder, [folder / "jobs", REPOSITORY / "jobs"]).read("node", settings, {})


def defined(folder, **keys):
    return config_for(folder, clusterctl_environments={"mine": keys})["definitions"]["mine"]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"kind": "cnda"}, "mine.kind: there is no kind 'cnda'. Did you mean 'conda'"),
        ({"kind": "conda", "python": 3.10}, "mine.python: put the value that was read as 3.1 in quotes"),
        ({"python": "3.10"}, "a venv takes an interpreter, such as python3.10"),
        ({"conda_packages": ["gcc"]}, "this needs kind: conda"),
        ({"packages": ["--user"]}, "'--user' is not a name"),
        ({"requirements": ["absent.txt"]}, "mine.requirements: cannot read .*absent.txt"),
        ({"system_packages": {"debian": []}}, "Did you mean 'Debian'"),
        ({"checkouts": [{"repo": "r", "commit": "main"}]}, r"checkouts\[0\].commit: .*git ls-remote r"),
        ({"checkouts": [{"repo": "r", "comit": COMMIT}]}, "Did you mean 'commit'"),
        ({"checkouts": [{"repo": "r", "commit": COMMIT, "name": ".."}]}, "cannot name a folder"),
        ({"checkouts": [{"repo": "r", "commit": COMMIT, "build": ["make all"]}]}, "must be a list of words"),
        ({"checkouts": [{"repo": "r", "commit": COMMIT}] * 2}, "two checkouts are called 'r'"),
    ],
)
def test_a_wrong_definition_is_explained(tmp_path, keys, complaint):
    with pytest.raises(BadInput, match=complaint):
        defined(tmp_path, **keys)


def test_a_jobs_file_is_read_as_written_and_its_faults_have_a_line(tmp_path):
    (file := tmp_path / "jobs/train/environment.yaml").parent.mkdir(parents=True)
    file.write_text("kind: conda\npython: 3.10\n")
    assert config_for(tmp_path, clusterctl_jobs="train")["definitions"]["train"]["conda_specs"][0] == "python=3.10"
    with pytest.raises(BadInput, match="Did you mean 'train'"):
        config_for(tmp_path, clusterctl_jobs="trian")
    file.write_text("")
    with pytest.raises(BadInput, match="this is empty"):
        config_for(tmp_path, clusterctl_jobs="train")
    for text in ("kind: venv\npakages: []", "kind: venv\nkind: conda", "kind: venv\n\tpython"):
        file.write_text(text)
        with pytest.raises(BadInput, match=r"environment\.yaml:2: "):
            config_for(tmp_path, clusterctl_jobs="train")


def test_a_wrong_variable_is_given_the_place_where_it_was_set(tmp_path):
    variables = {"clusterctl_wheels_from": "nodes", "clusterctl_environments": {"mine": {"kind": "cnda"}}}
    with pytest.raises(BadInput, match=r"^nodes\.yaml:7: clusterctl_environments\.mine\.kind: there is no kind"):
        ConfigReader(tmp_path, []).read("node", variables, {"clusterctl_environments": Place("nodes.yaml", 7)})


def test_what_the_last_release_built_is_not_built_again(tmp_path):
    """The fingerprint is the one that it wrote into the lock for this definition."""
    (tmp_path / "r.txt").write_text("six  # Ours\n")
    checkout = {"repo": "r", "commit": COMMIT, "submodules": False, "build": [["make", "-j", 8]]}
    keys = {"kind": "conda", "packages": "tiny", "requirements": "r.txt", "env": {"A": 1}, "checkouts": [checkout]}
    assert defined(tmp_path, **keys)["fingerprint"] == "42806449aac6e1ce"


def test_the_built_in_jobs_define_sound_environments(tmp_path):
    jobs = [path.parent.name for path in REPOSITORY.glob("jobs/*/environment.yaml")]
    assert list(config_for(tmp_path, clusterctl_jobs=jobs)["definitions"]) == jobs


def test_passwords_leave_the_definition_and_neither_they_nor_comments_cause_a_rebuild(tmp_path):
    configs = []
    for password in ("first", "sec@nd"):
        (tmp_path / "r.txt").write_text(f"--extra-index-url https://me:{password}@a.invalid/\nsix  # {password}\n")
        keys = {"requirements": "r.txt", "checkouts": [{"repo": f"https://{password}@b.invalid/r", "commit": COMMIT}]}
        configs.append(config_for(tmp_path, clusterctl_environments={"mine": keys}))
    assert configs[0]["definitions"] == configs[1]["definitions"]
    assert configs[1]["access"]["logins"][0] == "https://me:sec%40nd@a.invalid"


def status_of(definition, now, locked=None, resolved="1", machine="x86_64"):
    platform = {"machine": machine, "glibc": "2.36", "python": "3.11.2"}
    versions = locked or now
    lock = {"fingerprint": definition["fingerprint"], "resolved": resolved, "platform": platform, "conda": []}
    lock |= {
        "conda_specs": [],
        "built_here": [],
        "after_step": {definition["steps"][0]["key"]: versions},
        "versions": versions,
    }
    facts = {"platform": platform, "conda": [], "has_lock_file": True, "needs_conda": False, "problem": ""}
    return facts | {"lock": lock if now else None, "versions": now, "is_ready": bool(now)}


@pytest.fixture
def compare(tmp_path):
    config = config_for(tmp_path, clusterctl_environments={"mine": {"packages": ["free", "fixed==1"]}})

    def compare(**nodes):
        found = {node: {"mine": status_of(config["definitions"]["mine"], *each)} for node, each in nodes.items()}
        return plan.compare(dict.fromkeys(nodes, config), found, (), "9")

    return compare


def install_for(node, planned):
    return planned["work"]["mine"][node]


def test_the_oldest_lock_outvotes_any_number_of_newer_nodes(compare):
    newer = ({"free": "2"}, None, "5")
    planned = compare(a=newer, b=newer, c=({"free": "1"},))
    assert planned["reasons"] == {node: ["mine: free is 2, and c has 1"] for node in "ab"}
    assert (install_for("a", planned)["redo"], install_for("a", planned)["repairs"]) == ("all", {"free": "1"})


def test_what_was_changed_on_every_node_stays_unless_the_definition_fixes_it(compare):
    changed = ({"free": "2", "added": "1"}, {"free": "1"})
    planned = compare(a=changed, b=changed, new=({},))
    assert list(planned["reasons"]) == ["new"]
    assert install_for("new", planned)["reference"]["versions"] == {"free": "2"}
    assert compare(a=({"fixed": "2"}, {"fixed": "1"}))["reasons"] == {"a": ["mine: fixed is 2, and its lock has 1"]}


def test_what_was_removed_from_every_node_comes_back_only_if_pip_needs_it(compare):
    removed = ({"free": "1"}, {"free": "1", "spare": "1"})
    install = install_for("b", compare(a=removed, b=removed))
    assert (install["redo"], install["repairs"]) == ("packages", {})


def test_another_architecture_follows_as_far_as_it_can(compare):
    install = install_for("arm", compare(a=({"free": "1"},), arm=({}, None, "", "aarch64")))
    assert (install["reference"]["versions"], install["is_strict"]) == ({"free": "1"}, False)
    planned = compare(a=({"free": "1"},), arm=({"free": "0.9"}, None, "5", "aarch64"))
    assert not planned["work"]
    assert planned["notes"]["arm"][0].startswith("mine: free is 0.9, and a has 1.")


def test_only_a_loose_version_is_given_up(tmp_path):
    def pip(constraint):
        if "late==2" in Path(constraint[1]).read_text():
            raise ProgramFailed("pip failed.", "The user requested (constraint) late==2")

    constraints.with_constraints(pip, {}, {"late": "2", "fine": "1"}, tmp_path)
    assert (tmp_path / "cluster-versions.txt").read_text() == "fine==1\n"
    with pytest.raises(Refusal, match="The other nodes have late 2"):
        constraints.with_constraints(pip, {"late": "2"}, {}, tmp_path)


def test_a_failed_build_ends_with_its_cause_in_words_that_all_nodes_share(tmp_path):
    output = "/tmp/pip-build-env-k3_k16iw/setup.py: no nvcc\n[end of output]\nhint: See above for details.\n"
    with (
        open_runner(QUIET_TASK, config_for(tmp_path)["access"]) as runner,
        pytest.raises(ProgramFailed, match="ended with status 1") as failure,
    ):
        runner.with_env({"OUTPUT": output}).run(["/bin/sh", "-c", 'printf %s "$OUTPUT"; exit 1'], "sh")
    assert failure.value.values["stderr"].endswith("details.\n/tmp/pip-build-env-*/setup.py: no nvcc\n")


def test_a_source_script_sets_up_the_shell_of_a_build_whatever_its_status(tmp_path):
    (script := tmp_path / "set env.sh").write_text('export CANN="$FLAVOUR $#"; ulimit -n 99; umask 027; cd /; false')
    config = config_for(tmp_path, clusterctl_environments={"mine": {"source": str(script)}})
    step = {
        "argv": ["sh", "-c", 'echo "$CANN $(ulimit -n) $(umask) $PWD" > "$0"', str(tmp_path / "seen")],
        "env": {"FLAVOUR": "a"},
        "checkout": "",
    }
    with open_runner(QUIET_TASK, config["access"]) as runner:
        Activated(Environment(str(tmp_path), "mine"), config["definitions"]["mine"], runner, None).perform(step, {}, {})
    assert (tmp_path / "seen").read_text() == "a 0 99 0027 /\n"


def test_a_download_that_fails_shows_no_token_and_leaves_no_file(tmp_path):
    with (
        Sources(tmp_path) as sources,
        open_runner(QUIET_TASK, config_for(tmp_path, clusterctl_conda_mirror=sources.url)["access"]) as runner,
        pytest.raises(Refusal, match=r"cannot fetch http://127.0.0.1:\d+/absent: the server answered 404"),
    ):
        conda.download(f"{runner.access['conda_mirror']}/t/hush/absent", tmp_path / "kept/file", "0" * 64, runner)
    assert not list((tmp_path / "kept").iterdir())


def test_the_controller_tells_what_a_build_will_download():
    words = ["-v", "--config-settings", "--build-option=--cpp_ext", "-e", ".[torch]", "-r", "r.txt", "six", "--no-deps"]
    assert dependencies.parse(words) == (["six"], [".[torch]"], ["-r", "r.txt"], ["--no-deps"], True)
    assert not constraints.index_command(["pip", "install", "--no-index", "--find-links", "dist", "apex"])
    with pytest.raises(Refusal, match="Make it a checkout"):
        dependencies.parse(["x @ git+https://git.invalid/x"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_checkouts_requirements_are_read_as_pip_reads_them(tmp_path, encoding):
    (tmp_path / "r.txt").write_text("six==1.0\r\n", encoding)
    assert dependencies.lines_of(dependencies.parse(["-r", "r.txt"]), tmp_path) == ["six==1.0"]


@pytest.mark.parametrize("theirs", ["ignored/checkpoint", ".git/refs/heads/mine", "source"])
def test_a_checkout_is_replaced_only_while_nothing_in_it_is_the_users(tmp_path, theirs):
    folder = tmp_path / "tool"

    def provide(commit):
        def make_fresh(fresh):
            (fresh / ".git").mkdir(parents=True)
            (fresh / "source").write_text(commit)

        checkouts.provide({"commit": commit, "submodules": True}, folder, True, make_fresh)
        with checkouts.building_in(folder):
            (folder / "product").write_text("built")

    provide("first")
    provide("second")
    assert (folder / "source").read_text() == "second"
    (folder / theirs).parent.mkdir(parents=True, exist_ok=True)
    (folder / theirs).write_text("mine")
    provide("second")
    with pytest.raises(Refusal, match=theirs):
        provide("third")
    assert (folder / theirs).read_text() == "mine"


def test_micromamba_is_kept_only_with_the_right_checksum(tmp_path):
    with Sources(tmp_path) as sources:
        (tmp_path / "micromamba-linux-64").write_bytes(b"program")
        access = config_for(tmp_path, clusterctl_micromamba_url=sources.url)["access"]

        def fetch(checksum):
            with open_runner(QUIET_TASK, access | {"micromamba_sha256": {"linux-64": checksum}}) as runner:
                return Path(conda.fetch_micromamba("linux-64", tmp_path / "kept", runner))

        with pytest.raises(Refusal, match="has the checksum"):
            fetch("0" * 64)
        assert not list((tmp_path / f"kept-{'0' * 16}").iterdir())
        target = fetch(hashlib.sha256(b"program").hexdigest())
    assert target.read_bytes() == b"program"


def test_python_and_conda_are_found_on_the_path_that_the_play_sets(tmp_path):
    for name in ("own-python", "own-conda"):
        (tmp_path / name).write_text("#!/bin/sh\necho 3.99.1\n")
        (tmp_path / name).chmod(0o755)
    defined = {"plain": {"python": "own-python"}, "solved": {"kind": "conda"}}
    config = config_for(tmp_path, clusterctl_environments=defined, clusterctl_conda="own-conda")
    found, _ = status.inspect(str(tmp_path), config, "", {"PATH": str(tmp_path)})
    assert found["plain"]["platform"]["python"] == "3.99.1"
    assert (found["solved"]["needs_conda"], found["solved"]["problem"]) == (False, "")


def test_a_node_needs_only_the_oldest_python(oldest_python, tmp_path):
    config = config_for(tmp_path, clusterctl_environments={"old": {"python": str(oldest_python)}})

    async def inspect_install_inspect():
        agent = await Agent.start(local_connection(tmp_path), str(oldest_python), None)
        found, _ = await agent.call(status.inspect, str(tmp_path), config, "")
        planned = plan.compare({"node": config}, {"node": found}, (), "1")["work"]["old"]["node"]
        (tmp_path / "envs/old/bin").mkdir(parents=True)
        subprocess.run([oldest_python, "-m", "venv", "--without-pip", tmp_path / "envs/old"], check=True)
        (tmp_path / "envs/old/bin/pip").touch()  # Installing it would take seconds.
        (tmp_path / "envs/old/lib/python3.8/site-packages/pip-23.0.dist-info").mkdir()
        agent.needs(installer.install)
        settings = {"check": False, "diff": False, "environment": {}}
        arguments = {"root": str(tmp_path), "name": "old", "config": config, "plan": planned}
        arguments |= {"bundle": None, "only_resolve": False}
        await agent.call(task.perform, installer.__name__, "install", settings, arguments)
        found, _ = await agent.call(status.inspect, str(tmp_path), config, "")
        await agent.close()
        return found

    assert asyncio.run(inspect_install_inspect())["old"]["is_ready"]
