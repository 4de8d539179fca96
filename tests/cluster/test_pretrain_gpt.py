import json
import re
import shutil
import sys

import pytest

from harness import REPOSITORY


@pytest.mark.slow
def test_the_demo_trains_across_two_nodes_and_tidies_up(user):
    done = user("demo", "--kind", "loopback")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", done.stdout)]
    assert losses[0] > 5 and losses[-1] < 1
    assert "2 ranks on node[1-2]" in done.stderr
    assert [path for path in (*user.home.rglob("*"), *user.cwd.rglob("*")) if path.is_file()] == []


@pytest.mark.slow
def test_pretrain_gpt_on_jsonl_and_shared_storage_resumes_with_the_same_ranks_only(ctl, tmp_path):
    job = shutil.copytree(REPOSITORY / "jobs/pretrain-gpt", ctl.cwd / "jobs/pretrain-gpt") / "job.yaml"
    job.write_text(job.read_text() + f"python: {sys.executable}\n")
    data = ctl.write("data.jsonl", (json.dumps({"text": "the same words again"}) + "\n") * 50)
    command = ["launch", "pretrain-gpt", "--follow", "-e", f"data={data}", "-e", f"checkpoint_dir={tmp_path / 'saved'}"]
    ctl(*command, "-e", "steps=30", "-e", "save_every=10")
    assert sorted(path.name for path in (tmp_path / "saved").glob("step*")) == ["step20", "step30"]
    assert "has the state of 2 ranks" in ctl(*command, "--limit", "node2", status=1).stderr
    resumed = ctl(*command, "-e", "steps=31").stdout
    assert "resumed from step 30" in resumed
    assert float(re.search(r"step 31/31  loss (\S+)", resumed)[1]) < 3.5
