"""What the recipes would run, on nodes that cannot be had here, against the settings that each is meant to have."""

import json
import re

import pytest
import yaml

from clusterctl.errors import BadInput
from clusterctl.inventory.loader import load_inventory
from clusterctl.node.images.engines import survey_engine
from clusterctl.runs.job.job_file import find_job
from clusterctl.runs.job.model import load_job
from clusterctl.runs.planning.allocation import allocate_nodes
from clusterctl.runs.planning.node_facts import NodeFacts
from clusterctl.runs.planning.plan import make_plan

MEGATRON, COLOSSALAI = "pretrain-gpt-megatron", "colossalai-llama"
LLAMAFACTORY, MODELLINK = "llamafactory-lora", "modellink-llama2"
HOME = "/home/u"


@pytest.fixture
def plan(tmp_path):
    def plans_of(name, devices, settings="", kind=None, arguments=()):
        kind = kind or ("ascend" if name == MODELLINK else "nvidia")
        (tmp_path / "hosts").write_text("".join(f"n{number}\n" for number in range(len(devices))))
        inventory = load_inventory(tmp_path / "hosts")
        job = load_job(find_job(name), inventory, dict(each.split("=", 1) for each in settings.split()), arguments)
        engine = job.container and survey_engine("absent") | {"home": HOME}
        node_facts = {}
        for node, count in zip(inventory.nodes, devices, strict=True):
            survey = {
                "accelerators": {"kind": kind, "ids": [] if kind == "cpu" else list(map(str, range(count)))},
                "python": "python3",
                "path": "/bin",
                "preset": {},
                "has_infiniband": True,
                "home": HOME,
                "work_root": "/runs",
                "workdir": None,
            }
            node_facts[node.name] = NodeFacts(node, survey, f"192.0.2.{len(node_facts) + 1}", "eth0", engine)
        return list(make_plan("r", job, allocate_nodes(job, inventory, None), node_facts).nodes.values())

    return plans_of


def flags(words):
    """However they are ordered, and whether a value follows a space or an equals sign."""
    line = words if isinstance(words, str) else " ".join(words[2:])
    found = [re.split("[ =]", each.strip(), maxsplit=1) for each in re.split(r"(?:^|\s)--", line.strip())[1:]]
    assert len(found) == len({name for name, *_ in found}), "a flag is given twice"
    return {name: " ".join(value) for name, *value in found}


def test_megatron_on_two_nodes_of_one_gpu(plan):
    first, second = plan(MEGATRON, [1, 1])
    assert first["command"][1] == f"{HOME}/clusterctl/src/{MEGATRON}/Megatron-DeepSpeed/pretrain_gpt.py"
    planned = flags(first["command"])
    data, saved = planned["data-path"].removesuffix("/corpus"), planned["save"]
    assert data.startswith(f"{HOME}/clusterctl/data/") and saved.startswith(f"{HOME}/clusterctl/checkpoints/")
    assert planned == flags(f"""
        --tensor-model-parallel-size 2 --pipeline-model-parallel-size 1 --distributed-backend nccl --num-layers 2
        --hidden-size 8 --num-attention-heads 2 --seq-length 512 --max-position-embeddings 512 --micro-batch-size 1
        --rampup-batch-size 2 2 1_000 --global-batch-size 16 --train-samples 10_000 --optimizer adam --adam-beta1 0.9
        --adam-beta2 0.95 --adam-eps 1e-8 --lr 1e-4 --lr-warmup-samples 5 --min-lr 1e-6 --lr-decay-style cosine
        --lr-decay-samples 10_000 --clip-grad 1.0 --weight-decay 1e-1 --fp16 --partition-activations --seed 42
        --exit-interval 0 --log-interval 10 --save-interval 50 --eval-interval 100 --eval-iters 10
        --checkpoint-activations --tensorboard-queue-size 5 --log-timers-to-tensorboard --log-batch-size-to-tensorboard
        --log-validation-ppl-to-tensorboard --deepspeed --zero-stage 1 --deepspeed-activation-checkpointing
        --deepspeed_config ds_config.json --tensorboard-dir tensorboard --save {saved} --load {saved}
        --vocab-file {data}/vocab.json --merge-file {data}/merges.txt --data-path {data}/corpus
        --data-cache-path /runs/r/index-cache/0
    """)
    assert flags(second["command"]) == planned | {"data-cache-path": "/runs/r/index-cache/1"}
    scaling = {"loss_scale": 0, "loss_scale_window": 500, "hysteresis": 2, "min_loss_scale": 1}
    assert json.loads(second["files"]["ds_config.json"]) == {
        "train_micro_batch_size_per_gpu": 1,
        "train_batch_size": 16,
        "gradient_clipping": 1.0,
        "zero_optimization": {"stage": 1},
        "fp16": {"enabled": True, "initial_scale_power": 12, **scaling},
        "steps_per_print": 2000,
        "wall_clock_breakdown": False,
    }
    wanted = {"MAX_JOBS": "8", "NCCL_DEBUG": "info", "NCCL_IB_DISABLE": "1", "NCCL_SOCKET_IFNAME": "=eth0"}
    assert wanted.items() <= second["env"].items()
    assert first["activation"]["conda"] == MEGATRON and not first["container"]
    assert {f"--{key}" for key in ("corpus", "vocab", "merges")} <= {
        word.partition("=https://")[0] for word in first["before"][2]["command"]
    }


@pytest.mark.parametrize(
    ("devices", "settings", "replicas", "batch"),
    [
        ([8, 8], "", 8, 128),
        ([8] * 3, "pp=2 micro_batch=4", 6, 384),
        ([3, 3], "tp=1 accumulation=3", 6, 18),
        ([8, 8], "global_batch=40", 8, 40),
    ],
)
def test_megatrons_batch_and_its_rampup_follow_the_replicas(plan, devices, settings, replicas, batch):
    node = plan(MEGATRON, devices, settings)[-1]
    planned, config = flags(node["command"]), json.loads(node["files"]["ds_config.json"])
    assert int(planned["global-batch-size"]) == config["train_batch_size"] == batch
    assert int(planned["micro-batch-size"]) == config["train_micro_batch_size_per_gpu"]
    start, step, _ = map(int, planned["rampup-batch-size"].split())
    sizes = range(start, batch + 1, step)
    assert sizes[0] < sizes[-1] == batch
    assert not any(size % (replicas * config["train_micro_batch_size_per_gpu"]) for size in sizes)


@pytest.mark.parametrize("settings", ["accumulation=1", "accumulation=2", "rampup_samples=0"])
def test_megatron_has_no_rampup_without_steps_since_it_would_divide_by_zero(plan, settings):
    assert "rampup-batch-size" not in flags(plan(MEGATRON, [2], settings)[0]["command"])


def test_megatrons_flags_and_deepspeeds_config_agree(plan):
    (node,) = plan(MEGATRON, [2], "precision=bf16 zero=2")
    planned, config = flags(node["command"]), json.loads(node["files"]["ds_config.json"])
    assert {"bf16", "no-pipeline-parallel"} <= planned.keys() and "fp16" not in planned | config
    assert (config["bf16"], config["zero_optimization"], planned["zero-stage"]) == (
        {"enabled": True},
        {"stage": 2},
        "2",
    )


def test_megatron_never_resumes_from_another_shape_or_corpus(plan):
    changes = (
        "",
        "layers=4",
        "width=16",
        "tp=1",
        "pp=2",
        "zero=0",
        "precision=bf16",
        "corpus=/a",
        "tokenized=/b",
        "seed=1",
    )
    folders = [flags(plan(MEGATRON, [4], change)[0]["command"])["load"] for change in (*changes, "save_every=7")]
    assert len(set(folders)) == len(changes) and folders[0] == folders[-1]


@pytest.mark.parametrize("image", ["image=megatron:1", "image=clusterctl:megatron"])
def test_megatron_in_an_image(plan, image):
    (node,) = plan(MEGATRON, [2], f"{image} mounts=/data checkpoint_dir=/data/gpt")
    assert node["command"][1] == "/opt/Megatron-DeepSpeed/pretrain_gpt.py" and not node["activation"]
    assert {f"{HOME}/clusterctl", "/data"} <= {mount["target"] for mount in node["container"]["mounts"]}


def test_modellink_in_an_image(plan):
    (node,) = plan(MODELLINK, [8], "image=ascend:1 mounts=/data checkout=/data/ML environment=py38_torch210")
    assert (node["container"]["image"], node["activation"]["conda"]) == ("ascend:1", "py38_torch210")
    assert flags(node["command"])["data-path"] == "/data/ML/dataset/llama-2-7b-hf/alpaca_text_document"


@pytest.mark.parametrize(
    ("devices", "variant", "expected", "threads"),
    [
        ([8], "", "--plugin gemini --batch_size 6 --shard_param_frac 0", "64"),
        ([8], "variant=tensor", "--plugin 3d --batch_size 16 --tp 4 --zero 2", "8"),
        ([8], "variant=pipeline", "--plugin 3d --batch_size 128 --pp 2 --zero 1", "8"),
        ([8] * 3, "variant=sequence", "--plugin 3d --batch_size 64 --pp 2 --sp 2 --zero 1 --max_length 32768", "8"),
        ([8], "variant=tensor tp=2 model=13b", "--plugin 3d --batch_size 16 --tp 2 --zero 2 --config 13b", "8"),
    ],
)
def test_colossalai(plan, devices, variant, expected, threads):
    defaults = flags("--config 7b --max_length 4096 --tp 1 --pp 1 --sp 1 --zero 0 --sp_mode all_to_all")
    for node in plan(COLOSSALAI, devices, variant):
        assert node["command"][1].endswith("/ColossalAI/examples/language/llama/benchmark.py")
        assert defaults | flags(node["command"]) == defaults | flags(
            f"--grad_checkpoint --xformers --num_steps 10 {expected}"
        )
        assert (len(node["ranks"]), node["env"]["OMP_NUM_THREADS"]) == (8, threads)


@pytest.mark.parametrize(("devices", "batch", "more"), [([8], 256, ""), ([8, 8], 512, "--no-shared-storage")])
def test_modellink(plan, devices, batch, more):
    node = plan(MODELLINK, devices)[0]
    checkout = node["command"][1].removesuffix("/pretrain_gpt.py")
    assert flags(node["command"]) == flags(f"""
        --tensor-model-parallel-size 1 --pipeline-model-parallel-size 2 --sequence-parallel --num-layers 32
        --hidden-size 4096 --ffn-hidden-size 11008 --num-attention-heads 32 --tokenizer-type Llama2Tokenizer
        --seq-length 4096 --max-position-embeddings 4096 --micro-batch-size 1 --global-batch-size {batch}
        --make-vocab-size-divisible-by 1 --lr 1.25e-6 --train-iters 500 --lr-decay-style cosine
        --untie-embeddings-and-output-weights --disable-bias-linear --attention-dropout 0.0 --init-method-std 0.01
        --hidden-dropout 0.0 --position-embedding-type rope --normalization RMSNorm --use-fused-rmsnorm --swiglu
        --use-flash-attn --no-masked-softmax-fusion --attention-softmax-in-fp32 --min-lr 1.25e-7 --weight-decay 1e-1
        --lr-warmup-fraction 0.01 --clip-grad 1.0 --adam-beta1 0.9 --initial-loss-scale 65536 --adam-beta2 0.95
        --no-gradient-accumulation-fusion --use-distributed-optimizer --use-fused-swiglu
        --use-fused-rotary-pos-emb --overlap-grad-reduce --bf16 --log-throughput --split 100,0,0 --log-interval 1
        --save-interval 300 --eval-interval 10000 --eval-iters 0 --distributed-backend nccl
        --tokenizer-model {checkout}/model_from_hf/llama-2-7b-hf/tokenizer.model
        --data-path {checkout}/dataset/llama-2-7b-hf/alpaca_text_document
        --save /runs/r/checkpoints --data-cache-path /runs/r/index-cache/0 {more}
    """)
    assert {
        "CUDA_DEVICE_MAX_CONNECTIONS": "1",
        "NPU_ASD_ENABLE": "0",
        "HCCL_CONNECT_TIMEOUT": "1200",
        "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True",
        "MULTI_STREAM_MEMORY_REUSE": "1",
    }.items() <= node["env"].items()
    assert node["activation"]["source"] == ["/usr/local/Ascend/ascend-toolkit/set_env.sh"]


def test_modellink_trains_on_the_corpus_that_is_named_and_resumes_with_its_optimizer(plan):
    def planned(settings):
        return flags(plan(MODELLINK, [8], settings)[0]["command"])

    assert len({planned(settings)["data-path"] for settings in ("", "corpus=/a.json", "corpus=/b.json")}) == 3
    assert "no-load-optim" not in planned("load=/c") and "no-load-optim" in planned("load=/c weights_only=true")


def test_megatrons_schedule_follows_train_samples_to_the_end(plan):
    planned = flags(plan(MEGATRON, [2], "train_samples=5000000")[0]["command"])
    assert (planned["exit-interval"], planned["lr-decay-samples"]) == ("0", "5000000")


def test_llamafactory_takes_fewer_samples_only_when_it_is_told_to(plan):
    assert yaml.safe_load(plan(LLAMAFACTORY, [1], "max_samples=7")[0]["files"]["lora.yaml"])["max_samples"] == 7


@pytest.mark.parametrize(
    ("schedule", "kind", "own"),
    [
        ("cosine", "WarmupCosineLR", {"total_num_steps"}),
        ("linear", "WarmupDecayLR", {"total_num_steps", "warmup_min_lr", "warmup_max_lr"}),
        ("constant_with_warmup", "WarmupLR", {"warmup_min_lr", "warmup_max_lr"}),
    ],
)
def test_llamafactorys_schedule_reaches_deepspeed(plan, schedule, kind, own):
    (node,) = plan(LLAMAFACTORY, [1], arguments=["lr_scheduler_type=x", f"lr_scheduler_type={schedule}", "max_steps=8"])
    scheduler = json.loads(node["files"]["zero3.json"])["scheduler"]
    assert (scheduler["type"], scheduler["params"].keys()) == (kind, own | {"warmup_num_steps", "warmup_type"})
    with pytest.raises(BadInput, match="no schedule like lr_scheduler_type=polynomial"):
        plan(LLAMAFACTORY, [1], arguments=["lr_scheduler_type=polynomial"])


def test_llamafactory(plan):
    settings = "data=s3://b/train/* dataset=identity,ruozhiba upload=s3://b/out network=efa secrets=HF_TOKEN"
    first, second = plan(LLAMAFACTORY, [4, 4], settings)
    assert yaml.safe_load(second["files"]["lora.yaml"]) == yaml.safe_load("""{
        stage: sft, do_train: true, finetuning_type: lora, lora_target: "q_proj,v_proj", fp16: true,
        model_name_or_path: unsloth/llama-3-8b-Instruct, template: llama3, ddp_timeout: 180000000,
        dataset: "identity,ruozhiba", cutoff_len: 2048, preprocessing_num_workers: 16,
        per_device_train_batch_size: 1, gradient_accumulation_steps: 2, num_train_epochs: 3, learning_rate: 0.0001,
        lr_scheduler_type: cosine, warmup_ratio: 0.1, warmup_steps: 10, val_size: 0.1, eval_strategy: steps,
        eval_steps: 500, per_device_eval_batch_size: 1, logging_steps: 10, save_steps: 500, plot_loss: true,
        overwrite_cache: true, overwrite_output_dir: true,
        deepspeed: zero3.json, dataset_dir: ., output_dir: adapter, report_to: none
    }""")
    assert json.loads(second["files"]["zero3.json"])["zero_optimization"]["stage"] == 3
    assert second["before"][0]["command"] == ["s5cmd", "sync", "s3://b/train/*", "/runs/r/data/"]
    uploads = [[step["command"] for step in node["after"]] for node in (first, second)]
    assert uploads == [[["s5cmd", "sync", "adapter/", "s3://b/out/"]], [[]]]
    assert {"NCCL_DEBUG": "INFO", "NCCL_NET": "AWS Libfabric", "FI_PROVIDER": "efa"}.items() <= second["env"].items()


def test_llamafactory_with_no_settings_trains_on_its_examples_and_keeps_the_adapter_to_be_gathered(plan):
    node, _ = plan(LLAMAFACTORY, [1, 1], kind="cpu")
    settings = yaml.safe_load(node["files"]["lora.yaml"])
    assert settings["dataset"] == "example" and not {"fp16", "bf16"} & settings.keys() and not node["after"]


@pytest.mark.parametrize(
    ("job", "devices", "settings", "kind", "reason"),
    [
        (MEGATRON, [1, 1], "", "cpu", "needs GPUs, and n0 has none"),
        (MEGATRON, [2, 4], "", None, "the same number of ranks on every node"),
        (MEGATRON, [1], "", None, "tp=2 times pp=1 does not divide the 1 ranks"),
        (MEGATRON, [4, 4], "pp=3", None, "tp=2 times pp=3 does not divide the 8 ranks"),
        (MEGATRON, [3, 3], "", None, "tp=2 neither divides a node's 3 ranks"),
        (MEGATRON, [4], "tp=4", None, "tp=4 does not divide heads=2"),
        (MEGATRON, [2], "width=9", None, "heads=2 does not divide width=9"),
        (MEGATRON, [8], "pp=4", None, "pp=4 does not divide layers=2"),
        (MEGATRON, [8], "global_batch=18", None, "not a multiple of micro_batch=1 times 4 data-parallel"),
        (MEGATRON, [2], "tp=0", None, "whole numbers above 0"),
        (MEGATRON, [2], "pp=two", None, "whole numbers above 0"),
        (MEGATRON, [2], "lr=fast", None, "must be numbers"),
        (MEGATRON, [2], "train_samples=500", None, "leaves no whole batch of 16"),
        (MEGATRON, [2], "warmup_samples=100 decay_samples=12", None, "must be more than warmup_samples=100"),
        (MEGATRON, [2], "lr=1e-7", None, "min_lr=1e-6 is more than lr=1e-7"),
        (MEGATRON, [4], "pp=2 zero=2", None, "zero=2 cannot be used with pp=2"),
        (MEGATRON, [2], "precision=fp8", None, "not fp16, bf16 or fp32"),
        (MEGATRON, [2], "checkpoint_dir=~/saved", None, "must be absolute paths"),
        (MEGATRON, [2], "image=m mounts=/data checkpoint_dir=/data2/gpt", None, "would vanish with the container"),
        (COLOSSALAI, [1], "", "cpu", "needs NVIDIA GPUs"),
        (COLOSSALAI, [8], "variant=4d", None, "There are gemini, tensor, pipeline, sequence"),
        (COLOSSALAI, [8], "plugin=ddp", None, "plugin=ddp is not"),
        (COLOSSALAI, [8], "pp=2", None, "plugin=gemini would ignore pp"),
        (COLOSSALAI, [8], "plugin=fsdp tp=2", None, "plugin=fsdp would ignore tp"),
        (COLOSSALAI, [3, 3], "variant=sequence", None, "does not divide the 6 ranks"),
        (COLOSSALAI, [6], "tp=3", None, "does not divide the model's 32 attention heads"),
        (COLOSSALAI, [8], "variant=sequence context=1001", None, "sp=2 does not divide context=1001"),
        (COLOSSALAI, [8], "variant=pipeline zero=2", None, "zero=2 cannot be used with pp=2"),
        (COLOSSALAI, [8], "variant=pipeline batch=1", None, "cannot fill a pipeline"),
        (COLOSSALAI, [8], "steps=2", None, "would measure nothing"),
        (LLAMAFACTORY, [1, 1], "precision=fp16", "cpu", "fp16 cannot train on CPUs"),
        (LLAMAFACTORY, [1, 1], "precision=bf16", "cpu", "bf16 cannot train on CPUs"),
        (LLAMAFACTORY, [4, 2], "", None, "equally many ranks"),
        (LLAMAFACTORY, [1], "micro_batch=0.5", None, "whole numbers above 0"),
        (LLAMAFACTORY, [1], "epochs=many", None, "must be numbers"),
        (LLAMAFACTORY, [1], "data=/data", None, "Say which files of /data"),
        (LLAMAFACTORY, [1], "upload=gs://b", None, "s3://BUCKET/PREFIX or an absolute path"),
        (MODELLINK, [8], "", "nvidia", "needs Ascend NPUs"),
        (MODELLINK, [8, 4], "", None, "the same number of ranks on every node"),
        (MODELLINK, [8], "tp=8", None, "tp=8 times pp=2 does not divide the 8 ranks"),
        (MODELLINK, [6], "tp=3", None, "32 attention heads"),
        (MODELLINK, [8] * 3, "pp=3", None, "32 layers"),
        (MODELLINK, [8], "gbs=250", None, "gbs=250 is not a multiple of mbs=1 times 4"),
        (MODELLINK, [8], "load=ckpt", None, "must be absolute paths"),
        (MODELLINK, [8], "image=m checkpoint_dir=/data/gpt", None, "would vanish with the container"),
    ],
)
def test_refusals(plan, job, devices, settings, kind, reason):
    with pytest.raises(BadInput, match=re.escape(reason)):
        plan(job, devices, settings, kind)
