import functools
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.documents.fields import Fields
from clusterctl.documents.yaml_file import read_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.node.run.diagnosis import root_cause
from clusterctl.node.run.model import causes, rank_sets
from clusterctl.runs.job.signatures import load_signatures
from clusterctl.runs.status.failure_report import report_lines
from harness import FIXTURES

HARMLESS = [
    "Traceback (most recent call last):",
    '  File "/job/train.py", line 3, in <module>',
    "    import apex",
    "ModuleNotFoundError: No module named 'apex'",
    "step 1",
]
WATCHDOG = (
    "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=4811, OpType=ALLREDUCE, NumelIn=1, "
    "NumelOut=1, Timeout(ms)=600000) ran for 600021 milliseconds before timing out."
)
SAID = {
    "gpu_ecc": "RuntimeError: CUDA error: uncorrectable ECC error encountered",
    "nvlink": "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution",
    "driver_mismatch": "RuntimeError: Failed to initialize NVML: Driver/library version mismatch",
    "fabric_manager": "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized",
    "gpu_busy": "torch.AcceleratorError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    "no_gpu": "RuntimeError: No CUDA GPUs are available",
    "no_driver": "RuntimeError: Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU",
    "driver_combination": "RuntimeError: Error 803: system has unsupported display driver / cuda driver combination",
    "nvlink_peer_memory": "RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error",
    "stale_mount": "OSError: [Errno 116] Stale file handle: '/data/shard-3'",
    "checkpoint_damaged": "RuntimeError: failed reading zip archive: failed finding central directory",
    "too_many_files": "OSError: [Errno 24] Too many open files",
    "gated_model": "OSError: You are trying to access a gated repo.",
    "ptx_too_new": "RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.",
    "cuda_toolkit": "deepspeed.ops.op_builder.builder.MissingCUDAException: CUDA_HOME does not exist",
    "unused_parameters": "RuntimeError: Expected to have finished reduction in the prior iteration before starting",
    "nccl_network": "RuntimeError: Failed to initialize any NET plugin",
    "cuda_oom": "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
    "npu_oom": "RuntimeError: NPU out of memory. Tried to allocate 66.00 MiB",
    "device_oom": "torch.OutOfMemoryError: HIP out of memory",
    "shm_full": "RuntimeError: Error while creating shared memory segment /dev/shm/nccl-x: No space left on device",
    "shm_removed": "RuntimeError: could not unlink the shared memory file /torch_1_2_3",
    "loader_killed": "RuntimeError: DataLoader worker (pid 4321) is killed by signal: Killed. ",
    "memlock": "RuntimeError: Call to ibv_reg_mr failed with error Cannot allocate memory",
    "host_memory": "MemoryError",
    "disk_full": "OSError: [Errno 122] Disk quota exceeded",
    "checkpoint_write": "RuntimeError: [enforce fail at inline_container.cc:595] . unexpected pos 704 vs 598",
    "missing_index": "FileNotFoundError: [Errno 2] No such file or directory: 'index-cache/ab_doc_idx.npy'",
    "missing_module": "ModuleNotFoundError: No module named 'flash_attn'",
    "bad_import": "ImportError: /env/flash_attn_2_cuda.so: undefined symbol: _ZN3c104cuda",
    "syntax_error": "SyntaxError: invalid syntax",
    "missing_tool": "RuntimeError: Ninja is required to load C++ extensions",
    "bad_arguments": "ValueError: Some specified arguments are not used by the HfArgumentParser: ['--x']",
    "too_many_ranks": "RuntimeError: CUDA error: invalid device ordinal",
    "driver_too_old": "RuntimeError: CUDA error: no kernel image is available for execution on the device",
    "container_lost_gpus": "RuntimeError: Failed to initialize NVML: Unknown Error",
    "cuda_kernel_bug": "RuntimeError: CUDA error: device-side assert triggered",
    "cuda_launch_failure": "RuntimeError: CUDA error: unspecified launch failure",
    "nan": "AssertionError: Rank 3: found NaN in local forward loss calculation",
    "hang_up": "torch.distributed.elastic.multiprocessing.api.SignalException: Process 77 got signal: 1",
    "port_in_use": "torch.distributed.DistNetworkError: failed to listen. name: EADDRINUSE, address already in use",
    "gloo_loopback": "RuntimeError: Gloo connectFullMesh failed with [pair.cc:144] refused, remote=[127.0.1.1]:4410",
    "bad_interface": "RuntimeError: [enforce fail at device.cc:83] ifa != nullptr. Unable to find address for: eth9",
    "fabric_error": "RuntimeError: NET/IB : Got completion from peer 198.51.100.2<4100> with error 12, opcode 0",
    "nccl_timeout": f"torch.distributed.DistBackendError: {WATCHDOG}",
    "nccl_peer_gone": "DistBackendError: NCCL error: remote process exited or there was a network error",
    "store_wait": "RuntimeError: [1] is setting up NCCL communicator and retrieving ncclUniqueId from [0]: Timeout",
    "peer_gone": "RuntimeError: [pair.cc:537] Read error [198.51.100.2]:4410: Connection reset by peer.",
    "gloo_timeout": "RuntimeError: [unbound_buffer.cc:78] Timed out waiting 20000ms for recv operation to complete",
    "rendezvous": "torch.distributed.DistNetworkError: The client socket has timed out after 600000ms",
    "hccl_connect": "RuntimeError: EI0006: Getting socket times out",
    "hccl_timeout": "RuntimeError: EI0002: The wait execution of the Notify register times out",
    "ascend_stream": "RuntimeError: ACL stream synchronize failed, error code:507046",
    "teardown": "RuntimeError: Sending process 7296 closing signal SIGTERM",
    "nccl_error": "DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled system error",
    "nccl_watchdog": "RuntimeError: Received a dump signal due to a collective timeout from rank 2",
    "connection_reset": "ConnectionResetError: [Errno 104] Connection reset by peer",
    "launcher_summary": "RuntimeError: pdsh@node1: node2: ssh exited with exit code 1",
}


def signatures_of(folder, job="{}"):
    (folder / "job.yaml").write_text(job)
    table = read_yaml(folder / "job.yaml", as_written=True)
    return load_signatures(Fields(table, "the job", ["signatures"], Place("job.yaml")))


@pytest.fixture(scope="module", autouse=True)
def config(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="module")
def known(config, tmp_path_factory):
    return signatures_of(tmp_path_factory.mktemp("job"))


def raised(exception, source="train()"):
    return ["Traceback (most recent call last):", '  File "/job/train.py", line 9, in main', f"    {source}", exception]


def test_every_built_in_signature_fits_its_line_whatever_came_before(known):
    assert set(SAID) == {each["name"] for each in known if each["source"] == "output"}
    for name, said in SAID.items():
        tail = HARMLESS + [f"\x1b[31m[rank3]: {line}\x1b[0m" for line in raised(said)]
        cause = root_cause.exit_cause("a", 3, 1, tail, known)
        assert (cause["kind"], cause["message"]) == (name, f"rank 3 exited with status 1: {said.strip()}")
        assert cause["tail"] == raised(said.strip())


@pytest.mark.parametrize(
    ("code", "tail", "kind"),
    [
        (1, raised("KeyError: 'x'"), "exit"),
        (3, [], "exit"),
        (1, ["giving up"], "exit"),
        (-9, raised("RuntimeError: CUDA out of memory"), "signal"),
        (-11, raised("RuntimeError: CUDA out of memory"), "signal"),
        (1, ["UserWarning: CUDA out of memory, trying a smaller batch", *raised("KeyError: 'x'")], "exit"),
        (1, [*raised("KeyError: 'x'"), "Exception ignored in: <f>", *raised(SAID["peer_gone"])], "exit"),
        (1, [*raised(SAID["disk_full"]), "", "During handling of the above exception", "", *raised("E")], "disk_full"),
        (1, [f"n:1:1 [0] NCCL WARN {SAID['memlock']}", *raised(SAID["nccl_error"])], "memlock"),
        (2, ["usage: train.py [-h]", "train.py: error: unrecognized arguments: --x"], "bad_arguments"),
        (1, [*raised(SAID["nccl_error"]), "socketProgress: Connection closed by remote peer n2<4410>"], "peer_gone"),
        (127, ["sh: 1: nvcc: not found"], "missing_tool"),
    ],
)
def test_only_what_belongs_to_the_end_counts(known, code, tail, kind):
    assert root_cause.exit_cause("a", 0, code, HARMLESS + tail, known)["kind"] == kind


@pytest.mark.parametrize(
    "message",
    [
        *(
            [SAID[name]]
            for name in ("too_many_files", "gated_model", "ptx_too_new", "cuda_toolkit", "unused_parameters")
        ),
        ["RuntimeError: HIP error: out of memory"],
        ["huggingface_hub.errors.GatedRepoError: 401 Client Error."],
        ["deepspeed.ops.op_builder.builder.CUDAMismatchException: >- DeepSpeed Op Builder"],
        [
            "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, invalid usage, NCCL version 2.21.5",
            "ncclInvalidUsage: This usually reflects invalid usage of NCCL library.",
            "Last error:",
            "Error: network IB not found.",
        ],
    ],
)
def test_what_will_recur_is_not_restarted(known, message):
    cause = root_cause.exit_cause("a", 0, 1, raised(message[0]) + message[1:], known)
    assert not cause["restartable"] and cause["fix"]


def bar(step):
    return f"Epoch 0:  {step}%|##  | {step}/100 [00:10<01:30,  2.00it/s, v_num=0, train_loss=2.31]"


NCCL_INFO = ["n:71:71 [0] NCCL INFO comm 0x556b rank 0 nranks 8 cudaDev 0 busId 10c000 - Destroy COMPLETE"] * 40
WANDB = ["wandb: Run summary:", "wandb:  train/epoch 0.1", "wandb:   train/loss 2.31", "wandb:"] * 10
OOM = raised(SAID["cuda_oom"])


@pytest.mark.parametrize("code", [1, 3, -6])
@pytest.mark.parametrize("after", [[bar(10)], [bar(12), ""], NCCL_INFO, WANDB, [*WANDB, bar(10), *NCCL_INFO]])
def test_what_libraries_print_on_the_way_out_does_not_hide_the_error(known, code, after):
    cause = root_cause.exit_cause("a", 0, code, [bar(10) + OOM[0], *OOM[1:], *after], known)
    assert (cause["kind"], cause["restartable"], cause["tail"][-1]) == ("cuda_oom", False, OOM[-1])


@pytest.mark.parametrize("after", [[bar(50)], [bar(2)], [bar(10), "the evaluation service said no"]])
def test_a_bar_that_went_on_shows_that_the_error_was_survived(known, after):
    assert root_cause.exit_cause("a", 0, 1, [bar(10) + OOM[0], *OOM[1:], *after], known)["kind"] == "exit"


def test_an_exception_that_torch_marks_as_uncaught_counts_though_the_exit_then_aborts(known):
    lines = [*OOM, "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."]
    after = ["terminate called after throwing an instance of 'c10::Error'", "  what():  driver shutting down"]
    marked, teed = ([prefix + line for line in lines] + after for prefix in ("[rank0]: ", "[rank0]:"))
    assert not root_cause.exit_cause("a", 0, -6, marked, known)["restartable"]
    assert root_cause.exit_cause("a", 0, -6, teed, known)["restartable"]


@pytest.mark.parametrize(
    "said",
    [
        "botocore.exceptions.ResponseStreamingError: ConnectionResetError(104, 'Connection reset by peer')",
        "OSError: When reading key 'a' in bucket 'b': AWS Error NETWORK_CONNECTION: Connection reset by peer",
        "grpc.RpcError: [tcp_posix.cc:809] recvmsg:Connection reset by peer",
        "redis.exceptions.ConnectionError: Connection closed by peer",
    ],
)
def test_a_rank_that_lost_its_storage_is_not_cleared(known, said):
    lost, echo = (
        root_cause.exit_cause("a", at, 1, raised(each), known) for at, each in enumerate((said, SAID["peer_gone"]))
    )
    assert root_cause.concluded(root_cause.merged(echo, lost), {"a": [0, 1], "b": [2]})["rank"] == 0


def test_a_fault_in_a_peers_memory_yields_to_that_peers_death(known):
    bystander = root_cause.exit_cause("a", 0, 1, raised(SAID["nvlink_peer_memory"]), known)
    assert root_cause.merged(bystander, root_cause.exit_cause("a", 1, -9, [], known))["rank"] == 1


def test_the_watchdogs_abort_is_an_echo_and_recurs_only_at_the_same_collective(known):
    def aborted(number):
        tail = [
            "terminate called after throwing an instance of 'c10::DistBackendError'",
            f"  what():  Process group watchdog thread terminated with exception: {WATCHDOG.replace('4811', number)}",
            *(f"frame #{at}: <unknown function> + 0x1 (0x7f in libc10.so)" for at in range(9)),
            "Fatal Python error: Aborted",
            "Thread 0x00007f (most recent call first):",
            '  File "train.py", line 9 in main',
        ]
        return root_cause.exit_cause("a", 3, -6, HARMLESS + tail, known)

    assert (aborted("1")["kind"], aborted("1")["role"]) == ("nccl_timeout", "echo")
    assert aborted("1")["fingerprint"] == aborted("1")["fingerprint"] != aborted("2")["fingerprint"]


def test_the_same_exception_has_the_same_fingerprint_on_any_rank(known):
    first, again, other = (
        root_cause.exit_cause(node, rank, 1, raised(said), known)
        for node, rank, said in (("a", 0, "IndexError: 17"), ("b", 5, "IndexError: 4"), ("a", 0, "KeyError: 17"))
    )
    assert first["restartable"] and first["fingerprint"] == again["fingerprint"] != other["fingerprint"]
    assert root_cause.exit_cause("a", 0, -9, [], known)["fingerprint"] is None


@pytest.mark.parametrize(
    ("name", "message"),
    [("kill", "rank 1 was killed by SIGKILL"), ("raise", "rank 1 exited with status 1: RuntimeError: mat1 and mat2")],
)
def test_the_rank_is_found_in_what_a_real_torchrun_printed(known, name, message):
    tail = (FIXTURES / f"failures/torchrun-{name}.txt").read_text().splitlines()
    cause = root_cause.script_cause("a", 1, tail, known)
    assert (cause["rank"], cause["echoes"]["ranks"]) == (1, "0,2") and cause["message"].startswith(message)
    assert "torchrun" not in str(cause["tail"])


def test_deepspeeds_launcher_tells_of_a_signal_but_not_whose(known):
    summary = "[ERROR] [launch.py:259:sigkill_handler] ['python', 'train.py'] exits with return code = -9"
    cause = root_cause.script_cause(
        "a", 247, [*(f"[rank0]: {line}" for line in raised(SAID["peer_gone"])), summary], known
    )
    assert (cause["message"], cause["echoes"]["ranks"]) == ("the command was killed by SIGKILL", "0")


ENDINGS = [(1, [SAID[name]]) for name in ("gpu_ecc", "cuda_oom", "nccl_error")] + [(1, ["KeyError: 1"]), (-9, [])]


@given(st.lists(st.sampled_from(ENDINGS), min_size=1, max_size=4), st.lists(st.integers(0, 12), max_size=8))
def test_merging_is_idempotent_and_deaf_to_when_echoes_arrive(known, endings, places):
    faults = [root_cause.exit_cause(f"n{rank}", rank, *ending, known) for rank, ending in enumerate(endings)]
    arrivals = list(faults)
    for rank, place in enumerate(places, 10):
        arrivals.insert(place, root_cause.exit_cause("far", rank, 1, [SAID["peer_gone"]], known))
    plain, chosen = (functools.reduce(root_cause.merged, each, None) for each in (faults, arrivals))
    assert {**chosen, "echoes": None} == {**plain, "echoes": None}
    folded = rank_sets.read(chosen["echoes"]["ranks"]) | rank_sets.read(chosen["echoes"]["others"])
    assert folded == rank_sets.of(each["rank"] for each in arrivals if each["rank"] != chosen["rank"])
    assert all(root_cause.merged(chosen, each) == chosen for each in (*arrivals, chosen))
    cut = len(arrivals) // 2
    by_node = [functools.reduce(root_cause.merged, part, None) for part in (arrivals[:cut], arrivals[cut:]) if part]
    assert functools.reduce(root_cause.merged, by_node, None)["rank"] == chosen["rank"]


@given(st.sets(st.integers(0, 200)))
def test_sets_of_ranks_survive_writing(ranks):
    assert rank_sets.read(rank_sets.written(rank_sets.of(ranks))) == sum(2**rank for rank in ranks)


@given(
    st.lists(
        st.text("ab :[]\x1b\x07\x9b\r\n\0é")
        | st.sampled_from([*HARMLESS, "Exception ignored in", "Current thread 0x1", " "])
    ),
    st.integers(-64, 255),
)
def test_any_output_gives_a_cause_and_a_report_without_control_codes(known, tail, code):
    for cause in (root_cause.exit_cause("a", 0, code, tail, known), root_cause.script_cause("a", code, tail, known)):
        assert not {"\x1b", "\n", "\r", "\x07", "\x9b"} & set("".join(report_lines(cause, with_tail=True)))


def test_with_only_echoes_the_silent_rank_among_thousands_is_named(known):
    echo = root_cause.exit_cause("", 0, 1, raised(SAID["nccl_timeout"]), known)
    ranks = {f"n{at}": list(range(8 * at, 8 * at + 8)) for at in range(256)}
    echoes = ({**echo, "node": node, "rank": rank} for node, own in ranks.items() for rank in own if rank != 1234)
    cause = root_cause.concluded(functools.reduce(root_cause.merged, echoes, None), ranks)
    assert (cause["node"], cause["rank"], cause["echoes"]["ranks"]) == ("n154", 1234, "0-1233,1235-2047")
    assert "only echoes" in cause["message"] and len(json.dumps(cause)) < 2000
    assert root_cause.concluded(cause, ranks) == cause


def test_an_older_releases_cause_is_merged_and_reported():
    stored = json.loads((FIXTURES / "format-1/run/node1/status.json").read_text())["run"]["cause"]
    old = stored | {"node": "a", "rank": 0, "message": "rank 0 exited with status 1", "tail": ["oops"]}
    assert root_cause.merged(causes.cause("node_lost", "b", "gone"), old)["node"] == "a"
    assert report_lines(old, with_tail=True)[:2] == ["a: rank 0 exited with status 1", "  | oops"]


def test_the_jobs_signatures_come_before_the_users_and_the_built_in_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "clusterctl").mkdir()
    (tmp_path / "clusterctl/signatures.yaml").write_text("signatures: [{name: disk_full, pattern: quota is spent}]")
    (tmp_path / "team.yaml").write_text("- {name: shard, pattern: [bad shard, torn shard], restartable: no}")
    signatures = signatures_of(tmp_path, "signatures: [team.yaml, {name: mine, pattern: out of memory, role: echo}]")
    lines = ("E: Torn shard 7", SAID["cuda_oom"], "E: quota is spent", SAID["disk_full"])
    causes = [root_cause.exit_cause("a", 0, 1, [line], signatures) for line in lines]
    assert [each["kind"] for each in causes] == ["shard", "mine", "disk_full", "exit"]
    assert [each["restartable"] for each in causes] == [False, True, True, True]


@pytest.mark.parametrize(
    ("written", "error"),
    [
        ("- name: a\n  pattern: 'x('", "job.yaml:3: the pattern is not a regular expression"),
        ("- name: a\n  pattern: 'x|'", "job.yaml:3: the pattern matches an empty line"),
        ("- name: a\n  patern: x", "job.yaml:3: unknown key 'patern'"),
        ("- name: a", "job.yaml:2: the signature has no 'pattern'"),
        ("- name: a\n  pattern: x\n  role: note", "job.yaml:4: 'role' must be hardware, root, wrapper or echo"),
        ("- [a]", "job.yaml:2: a signature must be a mapping"),
        ("- absent.yaml", "job.yaml:2: there is no file of signatures"),
    ],
)
def test_a_bad_signature_is_refused_by_its_line(tmp_path, written, error):
    with pytest.raises(BadInput, match=error):
        signatures_of(tmp_path, f"signatures:\n{written}")


def test_a_pattern_that_would_take_years_is_skipped_and_named(tmp_path):
    signatures = signatures_of(tmp_path, r"signatures: [{name: slow, pattern: '(\w+ ?)+!'}]")
    began = time.process_time()
    causes = [root_cause.exit_cause("a", rank, 1, ["x" * 200, SAID["cuda_oom"]], signatures) for rank in range(8)]
    assert time.process_time() - began < 1
    assert {each["kind"] for each in causes} == {"cuda_oom"}
    assert causes[7]["evidence"] == ["a: the signature 'slow' was skipped: its pattern is too slow"]
