"""The recipes on two nodes that share no storage. LLaMA-Factory is real, and the other checkouts are stand-ins."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from frameworks import frameworks_venv

HERE = Path(__file__).parent
NODES = ("node1", "node2")
QUICKLY = f"export PYTHONPATH={HERE / 'quick_deepspeed'} HF_HUB_OFFLINE=1 CLUSTERCTL_USE_CPU=true"

pytestmark = pytest.mark.slow


@pytest.fixture
def equip(lab):
    """Puts a venv where bootstrap would put a job's conda environment, and programs on the nodes' PATH."""
    programs = []

    def on_both_nodes(job, venv, **scripts):
        for node in NODES:
            environment = lab.home(node) / "clusterctl/envs" / job
            for folder in ("conda-meta", "etc/conda/activate.d"):
                (environment / folder).mkdir(parents=True)
            (environment / "etc/conda/activate.d/tests.sh").write_text(QUICKLY)
            for name in ("bin", "lib", "pyvenv.cfg"):
                (environment / name).symlink_to(Path(venv, name))
            for name, script in scripts.items():
                programs.append(program := lab.home(node).parent / "bin" / name.replace("_", "-"))
                program.write_text(f"#!/bin/sh\n{script}\n")
                program.chmod(0o755)

    yield on_both_nodes
    for program in programs:
        program.unlink()


def launch(ctl, job, *arguments, status=0, **variables):
    settings = [f"-e{name}={value}" for name, value in variables.items()]
    done = ctl("launch", job, "--follow", *settings, *arguments, status=status)
    return done.stdout + done.stderr


def test_llamafactory_fine_tunes_across_both_nodes_between_a_sync_and_an_upload(ctl, lab, equip, tmp_path):
    venv, bucket, model = frameworks_venv(), tmp_path / "bucket", tmp_path / "model"
    subprocess.run([venv / "bin/python", HERE / "tiny_llama.py", model], check=True)
    records = [{"instruction": f"Say it, {number}", "output": "again and again"} for number in range(10)]
    (bucket / "train").mkdir(parents=True)
    (bucket / "train/sayings.json").write_text(json.dumps(records))
    s5cmd = f"""
        echo "$CLUSTERCTL_NODE $*" >>{tmp_path}/transfers
        from=$(echo "${{2%\\*}}" | sed 's|s3://b|{bucket}|') to=$(echo "$3" | sed 's|s3://b|{bucket}|')
        mkdir -p "$to" && cp -R "$from." "$to"
    """
    equip("llamafactory-lora", venv, s5cmd=s5cmd)
    places = {"model": model, "data": "s3://b/train", "dataset": "sayings", "upload": "s3://b/out"}
    small = {"workers": 1, "lr": 0.02, "warmup_steps": 2, "log_every": 1, "accumulation": 1, "val_size": 2}
    output = launch(ctl, "llamafactory-lora", "--", "max_steps=8", "plot_loss=false", **places, **small)

    assert sorted(re.findall(r"Process rank: (\d), world size: (\d)", output)) == [("0", "2"), ("1", "2")]
    transfers = [line.split() for line in (tmp_path / "transfers").read_text().splitlines()]
    assert sorted((node, source) for node, _, source, _ in transfers[:2]) == [(n, "s3://b/train/*") for n in NODES]
    assert transfers[2:] == [["node1", "sync", "adapter/", "s3://b/out/"]]
    history = json.loads((bucket / "out/trainer_state.json").read_text())["log_history"]
    losses = [entry["loss"] for entry in history if "loss" in entry]
    assert len(losses) == 8 and losses[-1] < losses[0] - 0.3
    assert history[-1]["epoch"] == 2  # Only if each step took a sample on each node.
    # ZeRO-3 saves empty tensors unless it gathers them.
    adapter = (bucket / "out/adapter_model.safetensors").read_bytes()
    header = json.loads(adapter[8 : 8 + int.from_bytes(adapter[:8], "little")])
    assert sorted(entry["shape"] for name, entry in header.items() if "lora" in name) == [[8, 32]] * 4 + [[32, 8]] * 4
    assert list(lab.home("node2").glob("clusterctl/*/adapter/checkpoint-8/*/zero_pp_rank_1_*optim_states.pt"))


def test_megatron_prepares_once_and_resumes_with_the_nodes_in_another_order(ctl, lab, equip):
    job = "pretrain-gpt-megatron"
    equip(job, sys.prefix, nvidia_smi="echo GPU 0: Stand-in")
    for node in NODES:
        shutil.copytree(HERE / "standins/megatron", lab.home(node) / "clusterctl/src" / job / "Megatron-DeepSpeed")
    texts = {"corpus": '{"text": "to be or not to be"}\n', "vocab": "{}", "merges": "a b"}
    settings = {name: ctl.write(name, text) for name, text in texts.items()}
    settings |= {"tp": 1, "precision": "fp32", "accumulation": 2, "exit_every": 3}

    first = launch(ctl, job, **settings)
    assert first.count("tokenizing") == 1 and "starts from the beginning" in first
    saved = {node: next(lab.home(node).glob("clusterctl/checkpoints/*/gpt-*")) for node in NODES}
    assert [path.name for path in saved["node2"].glob("*/*")] == ["zero_pp_rank_1_mp_rank_00_optim_states.pt"]

    # What saves that were cut short leave: a `latest` that runs ahead, and part of a file that another node then wrote.
    (saved["node1"] / "latest").write_text("global_step6")
    (stale := saved["node2"] / "global_step3/mp_rank_00_model_states.pt").write_text("half")
    os.utime(stale, (0, 0))
    inventory = (ctl.cwd / "inventory.yaml").read_text()
    ctl.write("inventory.yaml", (keys := yaml.safe_load(inventory)) | {"nodes": keys["nodes"][::-1]})
    second = launch(ctl, job, **settings)
    assert "tokenizing" not in second and f"Resuming from {saved['node2']}/global_step3" in second
    ends = sorted(re.findall(r"(rank \d) ends at (iteration 3: .*)", first))
    assert len(ends) == 2 and sorted(re.findall(r"(rank \d) starts at (.*)", second)) == ends
    for node in NODES:
        assert (saved[node] / "latest_checkpointed_iteration.txt").read_text() == "6"
        assert next(lab.home(node).glob("clusterctl/src/*/*/megatron/data/helpers.so")).read_text() == "built\n"


def repository(folder, revision, files):
    """With a later commit on top, which must not be the one that is used."""
    git = ["git", "-C", folder, "-c", "user.name=Tests", "-c", "user.email=tests@example.org"]
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    steps = ("init", "add .", "commit -m wanted", f"branch {revision}", "rm -r .", "commit -m later")
    for step in steps:
        subprocess.run([*git, *step.split()], check=True, capture_output=True)
    return folder


def test_modellink_is_assembled_on_the_first_node_and_reaches_the_other(ctl, equip, tmp_path):
    job = "modellink-llama2"
    equip(job, sys.prefix, npu_smi="echo '  0  0  0  Ascend 910B'")
    makefile = (HERE / "standins/megatron/megatron/data/Makefile").read_text()
    megatron = {"megatron/__init__.py": "REVISION = 6", "megatron/core/datasets/Makefile": makefile}
    modellink = {
        name: (HERE / "standins/modellink" / name).read_text()
        for name in ("pretrain_gpt.py", "tools/preprocess_data.py")
    }
    modellink["model_from_hf/llama-2-7b-hf/tokenizer.model"] = "pieces"
    settings = {
        "modellink_repo": repository(tmp_path / "a", "1.0.RC2", modellink),
        "megatron_repo": repository(tmp_path / "b", "core_r0.6.0", megatron),
        "mindspeed_repo": repository(tmp_path / "c", "2b0edd2", {"mindspeed/__init__.py": "REVISION = 2"}),
        "corpus": ctl.write("corpus.json", '{"text": "words"}'),
        "cann": ctl.write("cann/set_env.sh", "export ASCEND_HOME_PATH=/cann").parent,
        "hub": "unused",
    }
    assert "latest_checkpointed_iteration.txt" in launch(ctl, job, load=tmp_path, **settings, status=1)
    output = launch(ctl, job, **settings)
    expected = {"files": ["pieces", "words", "index"], "helpers": "built\n", "revisions": [6, 2], "cann": "/cann"}
    assert list(map(json.loads, re.findall(r"found (\{.*)", output))) == [expected | {"world_size": "2"}] * 2
    assert output.count("tokenizing") == 1


def test_colossalai_starts_the_benchmark_of_its_checkout(ctl, lab, equip):
    job = "colossalai-llama"
    equip(job, frameworks_venv(), nvidia_smi="echo GPU 0: Stand-in")
    for node in NODES:
        folder = lab.home(node) / "clusterctl/src" / job / "ColossalAI/examples/language/llama"
        shutil.copytree(HERE / "standins/colossalai", folder)
    output = launch(ctl, job, variant="pipeline")
    assert sorted(re.findall(r"rank (\d) of 2: 3d, 2 stages, 8 threads", output)) == ["0", "1"]


def test_bootstrap_accepts_their_environments(ctl):
    jobs = ["pretrain-gpt-megatron", "colossalai-llama", "llamafactory-lora", "modellink-llama2"]
    done = ctl("bootstrap", "--check", "--diff", "--tags", "environment", "-e", f"clusterctl_jobs={' '.join(jobs)}")
    assert all(job in done.stdout + done.stderr for job in jobs)
