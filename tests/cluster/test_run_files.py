"""A run's files from the sync to `clean`: nothing is lost, replaced by an older state, or left for others to read."""

import json
import shutil
import stat

import pytest

from harness import User

NODES = ("node1", "node2")


def sh(script):
    return ["sh", "-c", script]


def finish(ctl, job, *options):
    return ctl.json("wait", ctl.json("launch", job, *options)["id"])["id"]


def texts(root):
    """A link shows as such."""
    paths = (path for path in root.rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(root)): "link" if path.is_symlink() else path.read_text().strip() for path in paths}


def workdir(lab, node, run):
    return lab.home(node) / "clusterctl" / run


def test_other_logins_can_read_nothing_and_clean_leaves_no_code(ctl, lab):
    state = lab.home("node2") / ".local/state/clusterctl"
    state.mkdir(parents=True, exist_ok=True)
    state.chmod(0o755)
    stays = finish(ctl, ctl.job("true"))
    ctl.write("code/model.py", "the only copy of its kind")
    run = finish(ctl, ctl.job("true"))
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in (state, workdir(lab, "node2", run))} == {0o700}
    ctl("clean", run, "--yes")
    files = (path for node in NODES for path in lab.home(node).rglob("*") if path.is_file())
    assert [path for path in files if b"the only copy of its kind" in path.read_bytes()] == []
    (ctl.cwd / "code/model.py").unlink()
    assert "0 B had to travel" in ctl("launch", ctl.job("true"), "--follow").stderr
    assert workdir(lab, "node1", stays).is_dir()


def test_the_sync_says_what_it_leaves_out_and_the_job_starts_without_a_trials_checkpoint(ctl):
    job = ctl.job(*sh("ls -A ckpt; ls .env"), checkpoints="{{ workdir }}/ckpt", nodes=1)
    ctl.write("code/ckpt/step_900.pt", "a trial")
    ctl.write("code/.env", "HF_TOKEN=abc")
    done = ctl("launch", job, "--follow", status=1)
    assert "step_900" not in done.stdout and "No such file" in done.stdout
    assert "add '!.env' to .clusterctlignore" in done.stderr and "add '!ckpt' to .clusterctlignore" in done.stderr


def test_a_synced_link_that_would_dangle_stops_the_launch(ctl):
    job = ctl.job("true")
    ctl.write("code/.gitignore", "raw/")
    (ctl.cwd / "code/data").symlink_to(ctl.write("code/raw/corpus", "text").parent.name)
    assert "node[1-2]: the synced link data leads to raw, which is not there" in ctl("launch", job, status=1).stderr


def test_a_resumed_run_has_what_the_old_one_saved_and_the_new_code(ctl, lab):
    for name in ("state.json", "settings.yaml", "dropped.py", "rotated.pt"):
        ctl.write(f"code/{name}", "as first written")
    saving = "echo trained > state.json; rm rotated.pt; [ $RANK = 1 ] || { mkdir ckpt; echo trained > ckpt/step_5; }"
    old = finish(ctl, ctl.job(*sh(saving + "; ln -s $PWD/state.json latest")))
    (ctl.cwd / "code/dropped.py").unlink()
    ctl.write("code/settings.yaml", "edited")
    ctl.write("code/ckpt/step_900", "a trial")
    done = ctl("launch", ctl.job(*sh("echo on >> latest")), "--resume-from", old, "--json")
    assert "without your ckpt/step_900" in done.stderr
    new = ctl.json("wait", json.loads(done.stdout)["id"])["id"]
    for node, saved in zip(NODES, ({"ckpt/step_5": "trained"}, {}), strict=True):
        found = {name: text for name, text in texts(workdir(lab, node, new)).items() if not name.endswith(".py")}
        assert found == {"state.json": "trained\non", "latest": "link", "settings.yaml": "edited", **saved}
        assert not (workdir(lab, node, new) / "dropped.py").exists()
        assert (workdir(lab, node, old) / "state.json").read_text() == "trained\n"


def test_a_restart_with_sync_takes_no_checkpoint_from_a_trial(ctl, lab):
    run = ctl.launch(*sh("mkdir -p ckpt; echo trained > ckpt/step_5; exit 3"), nodes=1)
    ctl("wait", run, status=1)
    ctl.write("code/ckpt/step_900/model", "a trial")
    assert "without your ckpt/step_900/model" in ctl("restart", run, "--sync", "--follow", status=1).stderr
    assert [path.name for path in (workdir(lab, "node1", run) / "ckpt").iterdir()] == ["step_5"]


@pytest.mark.parametrize("place", ["own", "shared", "users"])
def test_a_succeeded_run_that_trains_on_keeps_its_result(user, lab, tmp_path, place):
    ctl = lab.admit(user, **({"work_root": str(tmp_path / "shared")} if place == "shared" else {}))
    mine = ctl.write("mine/older", "not the run's").parent
    keys = {"sync": None, "workdir": str(mine)} if place == "users" else {}
    writing = f"[ $RANK = 1 ] || for f in model notes {tmp_path}/report; do echo {{{{ lr }}}} > $f; done"
    job = ctl.job(*sh(writing), vars={"lr": "first"}, outputs=["model", f"{tmp_path}/report"], **keys)
    ctl("launch", job, "--follow")
    run = ctl.json("status")["id"]
    output = ctl("restart", run, "-e", "lr=second", "--follow").stderr
    folder = {"own": workdir(lab, "node1", run), "shared": tmp_path / "shared" / run, "users": mine}[place]
    kept = folder.with_name(f"mine.{run}.attempt-1" if place == "users" else f"{run}.attempt-1")
    report = tmp_path / f"report.{run}.attempt-1"
    assert f"{kept}, {report}" in output
    assert [path.read_text() for path in (kept / "model", kept / "notes", report)] == ["first\n"] * 3
    assert not (kept / "older").exists() and (folder / "model").read_text() == "second\n"
    fetched = [(ctl.cwd / "outputs" / name / "node1/model").read_text() for name in (f"{run}.attempt-1", run)]
    assert fetched == ["first\n", "second\n"]
    ctl("clean", "--yes")
    assert kept.exists()
    if place != "users":
        ctl("clean", run, "--yes")
        assert not kept.exists() and report.exists()


SHARDS = "mkdir -p model/part; echo $RANK > model/part/$RANK; echo same > model/config; echo $RANK > model/log"
SHARDS += "; touch -d @1000 model/log"  # As ranks in lockstep leave their files.


def test_outputs_bring_every_nodes_part_and_the_content_of_links(ctl):
    linking = (
        "; [ $RANK = 1 ] || { echo weights > ~/blob; ln -s ~/blob model/weights; echo 0.3 > loss; ln -s loss best; }"
    )
    ctl("launch", ctl.job(*sh(SHARDS + linking), outputs=["model", "best"]), "--follow")
    (folder,) = (ctl.cwd / "outputs").iterdir()
    assert texts(folder) == {
        **{f"node{rank + 1}/model/{name}": str(rank) for rank in (0, 1) for name in (f"part/{rank}", "log")},
        **{f"{node}/model/config": "same" for node in NODES},
        "node1/model/weights": "weights",
        "node1/best": "0.3",
    }


@pytest.mark.parametrize("upload", [{}, {"upload": ["true"]}])
def test_a_link_to_nothing_in_the_outputs_is_a_failure(ctl, upload):
    job = ctl.job(*sh("mkdir model; ln -s ../gone model/weights"), outputs={"paths": ["model"], **upload})
    done = ctl("launch", job, "--follow", status=1)
    assert "model/weights is a link to ../gone, which does not exist" in done.stderr


def test_an_upload_has_every_nodes_part_and_the_content_of_links(ctl, tmp_path):
    linking = "; echo weights $RANK > ~/blob; ln -s ~/blob model/weights-$RANK"
    upload = ["cp", "-r", "{{ output }}", f"{tmp_path}/bucket-{{{{ lr }}}}"]
    shards = SHARDS.replace("> model/part", "{{ lr }} > model/part")
    outputs = {"paths": ["model"], "upload": upload}
    run = finish(ctl, ctl.job(*sh(f"rm -f model/weights-$RANK; {shards}{linking}"), outputs=outputs, vars={"lr": "a"}))
    ctl("restart", run, "-e", "lr=b", "--follow")
    for lr in "ab":
        assert texts(tmp_path / f"bucket-{lr}") == {
            **{f"part/{rank}": f"{rank} {lr}" for rank in (0, 1)},
            **{f"weights-{rank}": f"weights {rank}" for rank in (0, 1)},
            "config": "same",
            "log": "0",
            "log.node2": "1",
        }


def test_an_upload_leaves_every_link_as_it_was(ctl, tmp_path):
    disk, mine = ctl.write("disk/older", "older").parent, ctl.write("mine/base", "base").parent
    (mine / "out").symlink_to(disk)
    (disk / "base").symlink_to(mine / "base")
    saving = "set -e; mkdir s{{ n }}; echo {{ n }} | tee out/new s{{ n }}/w; rm -f latest; ln -s s{{ n }} latest"
    upload = sh(f"mkdir -p {tmp_path}/bucket; cp -r {{{{ output }}}} {tmp_path}/bucket/{{{{ output }}}}{{{{ n }}}}")
    outputs = {"paths": ["latest", "out"], "upload": upload}
    run = finish(ctl, ctl.job(*sh(saving), sync=None, workdir=str(mine), nodes=1, outputs=outputs, vars={"n": 1}))
    ctl("restart", run, "-e", "n=2", "--follow")
    assert texts(mine) == {"base": "base", "out": "link", "latest": "link", "s1/w": "1", "s2/w": "2"}
    assert texts(disk) == {"older": "older", "base": "link", "new": "2"}
    assert [texts(tmp_path / "bucket")[f"latest{n}/w"] for n in "12"] == ["1", "2"]


def test_a_share_brings_the_content_of_links_and_a_file_rewritten_within_a_second(ctl, lab):
    make = "mkdir -p ~/set; echo text > ~/corpus; ln -sf ../corpus ~/set/train; echo {{ n }} > ~/set/n"
    step = {"run": sh(make + "; touch -d @1000.{{ n }} ~/set/n"), "where": "first", "share": ["~/set"]}
    for number in (1, 2):
        ctl("launch", ctl.job("true", before=[step], vars={"n": number}), "--follow")
        assert texts(lab.home("node2") / "set") == {"train": "text", "n": str(number)}


def test_a_bare_clean_spares_outputs_until_someone_has_fetched_them(ctl, lab, tmp_path):
    job = ctl.job(*sh(SHARDS), outputs=["model"])
    fetched, named = finish(ctl, job), finish(ctl, job)
    uploaded = finish(ctl, ctl.job(*sh(SHARDS), outputs={"paths": ["model"], "upload": ["true"]}))
    never_made = finish(ctl, ctl.job("true", outputs=["model"]))

    def left():
        return [run for run in (fetched, named, uploaded, never_made) if workdir(lab, "node2", run).exists()]

    output = ctl("clean", "--yes").stderr
    assert f"{fetched} stays, because it has outputs that were never fetched: model" in output
    assert f"clusterctl clean {named}" in output and left() == [fetched, named]
    (tmp_path / "other").mkdir()
    lab.admit(User(tmp_path / "other"))("outputs", fetched)
    ctl("outputs", named)
    (workdir(lab, "node2", named) / "model/later").touch()
    ctl("clean", "--yes")
    assert left() == [named]
    ctl("clean", named, "--yes")
    assert left() == []


def test_outputs_fail_without_a_worker_that_has_lost_its_disk(ctl, lab):
    run = finish(ctl, ctl.job(*sh(SHARDS), outputs=["model"]))
    shutil.rmtree(lab.run_folder("node2", run))
    assert "node2: no longer has the run's record" in ctl("outputs", run, status=1).stderr


def test_a_run_that_is_restarted_while_clean_asks_is_not_removed(ctl, lab):
    run = ctl.launch(*sh("touch made; exit 3"))
    ctl("wait", run, status=1)
    with ctl.at_a_terminal("clean", run) as terminal:
        terminal.expect("checkpoints included?")
        ctl("restart", run, "--follow", status=1)
        terminal.answer("checkpoints included?", "y")
        assert terminal.status() == 1 and "has been restarted meanwhile" in terminal.shown()
    assert all((workdir(lab, node, run) / "made").exists() for node in NODES)


def test_push_and_pull_bring_the_content_of_links_that_leave_the_tree(ctl, lab):
    ctl.write("blobs/abc", "weights")
    snapshot = ctl.write("snapshot/config", "settings").parent
    for name, target in {"weights": "../blobs/abc", "all": ctl.cwd / "blobs", "near": snapshot / "config"}.items():
        (snapshot / name).symlink_to(target)
    ctl("push", "snapshot", "model")
    expected = {"config": "settings", "weights": "weights", "all/abc": "weights", "near": "link"}
    theirs = lab.home("node2") / "model"
    assert texts(theirs) == expected
    assert (theirs / "near").resolve() == theirs / "config"
    (theirs / "more").symlink_to(ctl.cwd / "blobs/abc")
    ctl("pull", "model", "back", "-l", "node2")
    assert texts(ctl.cwd / "back/node2/model") == expected | {"more": "weights"}
    assert (
        "near leads to config, which is excluded" in ctl("push", "snapshot", "b", "--exclude=config", status=1).stderr
    )
    ctl("push", "snapshot", "links", "--keep-links")
    assert (lab.home("node2") / "links/weights").is_symlink()
    (snapshot / "up").symlink_to("..")
    assert "a folder above it" in ctl("push", "snapshot", "model", status=1).stderr


def test_push_sends_a_folders_secrets_only_when_asked(ctl, lab):
    ctl.write("project/train.py", "code")
    ctl.write("project/.env", "HF_TOKEN=abc")
    assert "--include-secrets" in ctl("push", "project", "project", status=1).stderr
    ctl.write("project/.netrc", "machine a login b password c")
    assert ".env (environment variables), .netrc (credentials)" in ctl("push", "project", "project", status=1).stderr
    ctl("push", "project", "project", "--exclude", ".env", "--exclude", ".netrc")
    assert texts(lab.home("node1") / "project") == {"train.py": "code"}
    ctl("push", "project/.env", "named")
    ctl("push", "project", "project", "--include-secrets")
    assert {(lab.home("node1") / name).read_text() for name in ("named", "project/.env")} == {"HF_TOKEN=abc"}


def test_a_line_break_in_a_name_starts_no_line_of_a_generated_file(ctl, lab):
    odd = "odd\nProxyCommand planted"
    job = ctl.write(f"{odd}/{odd}.yaml", {"launcher": "direct", "sync": ".", "command": ["cat", odd], "outputs": [odd]})
    ctl.write(f"{odd}/{odd}", "arrived")
    assert ctl("launch", job, "--follow").stdout.count("arrived") == 2
    assert "has a line break" in ctl("lab", "up", "--kind", "loopback", "--dir", odd + "-lab", status=2).stderr
    files = (path for root in (ctl.cwd, ctl.home, lab.home("node1")) for path in root.rglob("*") if path.is_file())
    assert [path for path in files if b"\nProxyCommand planted" in path.read_bytes()] == []


def test_outputs_on_shared_storage_are_uploaded_and_fetched_once(user, lab, tmp_path):
    ctl = lab.admit(user, work_root=str(tmp_path / "shared"))
    outputs = {"paths": ["model"], "upload": ["cp", "-r", "{{ output }}", str(tmp_path / "bucket")]}
    run = finish(ctl, ctl.job(*sh("mkdir -p model; echo $RANK > model/$RANK"), outputs=outputs))
    assert ctl.json("outputs", run, "--to", "here")["paths"] == ["here/node1/model"]
    assert texts(tmp_path / "bucket") == texts(ctl.cwd / "here/node1/model") == {"0": "0", "1": "1"}
