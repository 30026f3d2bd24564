"""The first real error is named, and lines that only look like one are not."""

# ruff: noqa: E501  (log lines are kept whole)
import pytest

from tests.training.logs import BANNER, OOM, SUMMARY, check_of, dicts, falling, report_of, traceback
from xpulse.training.reader import LogReader

TRAINED = BANNER + dicts(falling()[:30])
WATCHDOG = (
    "[rank1]:[E102 03:04:05.1 ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=9, OpType=ALLREDUCE, Timeout(ms)=600000) ran for 600011 milliseconds before timing out.\n"
)
LAUNCHER = (
    "W0102 03:04:05.1 77 torch/distributed/elastic/multiprocessing/api.py:897] Sending process 81 closing signal SIGTERM\n"
    "E0102 03:04:06.1 77 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1) local_rank: 0 (pid: 80)\n"
    + traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
    + "  traceback : Signal 15 (SIGTERM) received by PID 81\n"
)
RAISED = [
    ("device-oom", OOM),
    ("device-oom", "RuntimeError: CUDA error: out of memory"),
    ("device-oom", "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ("device-oom", "RuntimeError: NPU out of memory. Tried to allocate 2.00 GiB (NPU 0; 60.97 GiB total capacity; 1.00 GiB free)"),
    ("device-oom", "RuntimeError: Triton Error [CUDA]: out of memory"),
    ("device-oom", "RuntimeError: No executable batch size found, reached zero."),
    ("device-oom", "RuntimeError: Unsloth: No or negligible GPU memory available for fused cross entropy."),
    ("device-oom", "RuntimeError: The Inner error is reported as above.\nEL0004: [PID: 7] Failed to allocate memory."),
    ("device-oom", "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled cuda error\nncclUnhandledCudaError: Call to CUDA function failed.\nLast error:\nCuda failure 2 'out of memory'"),
    ("host-oom", "RuntimeError: [enforce fail at alloc_cpu.cpp:117] err == 0. DefaultCPUAllocator: can't allocate memory"),
    ("host-oom", "OSError: [Errno 12] Cannot allocate memory"),
    ("host-oom", "MemoryError"),
    ("host-oom", "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory."),
    ("host-oom", "subprocess.CalledProcessError: Command '['/usr/bin/python', 'train.py']' died with <Signals.SIGKILL: 9>."),
    ("disk-full", "OSError: [Errno 28] No space left on device"),
    ("disk-full", 'safetensors_rust.SafetensorError: Error while serializing: IoError(Os { code: 122, kind: QuotaExceeded })'),
    ("disk-full", "RuntimeError: [enforce fail at inline_container.cc:783] . PytorchStreamWriter failed writing file data/5: file write failed"),
    ("dataloader-crash", "RuntimeError: DataLoader worker (pid 99) is killed by signal: Bus error."),
    ("dataloader-crash", "RuntimeError: DataLoader worker (pid(s) 99, 100) exited unexpectedly"),
    ("dataloader-crash", "KeyError: Caught KeyError in DataLoader worker process 0."),
    ("device-assert", "RuntimeError: CUDA error: device-side assert triggered"),
    ("device-assert", "torch.AcceleratorError: CUDA error: device-side assert triggered"),
    ("hardware-fault", "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution"),
    ("hardware-fault", "RuntimeError: ACL stream synchronize failed, error code:507053"),
    ("collective-timeout", "RuntimeError: ACL stream synchronize failed, error code:507048\nEI0002: [PID: 7] The wait execution of the Notify register times out."),
    ("collective-timeout", "RuntimeError: HCCL error in: ProcessGroupHCCL.cpp:64\nEI0006: Getting socket times out."),
    ("collective-timeout", "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined."),
    ("collective-timeout", "RuntimeError: NCCL communicator was aborted on rank 1.  Original reason for failure was: [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(OpType=BROADCAST)"),
    ("labels-masked", "ZeroDivisionError: Unsloth: All labels in your dataset are -100. Training losses will be all 0."),
    ("empty-dataset", "ValueError: num_samples should be a positive integer value, but got num_samples=0"),
    ("empty-dataset", "IndexError: Invalid key: 0 is out of bounds for size 0"),
    ("empty-dataset", "datasets.data_files.EmptyDatasetError: The directory at data doesn't contain any data files"),
    ("empty-dataset", "ValueError: Error occurred while packing the dataset. Make sure that your dataset has enough samples to at least yield one packed sequence."),
    ("batch-mismatch", "ValueError: Expected input batch_size (2) to match target batch_size (1)."),
    ("nan-loss", "Exception: Current loss scale already at minimum - cannot decrease scale anymore. Exiting run."),
    ("nan-loss", "AssertionError: Rank 3: found NaN in local forward loss calculation. Device: 3, node: n1"),
    ("nan-loss", "RuntimeError: Rank 0, node n1, device 0, iteration 9: Unexpected result nan (message='found NaN in local grad norm')"),
    ("other-exception", "FileNotFoundError: [Errno 2] No such file or directory: 'data.json'"),
    ("other-exception", "RuntimeError: CUDA error: an illegal memory access was encountered\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."),
    ("other-exception", "torch._dynamo.exc.Unsupported: call_function on a generator"),
    ("other-exception", "StopIteration"),
    ("other-exception", "triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 131072"),
]  # fmt: skip
PRINTED = [
    ("collective-timeout", WATCHDOG),
    ("time-limit", "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-02T03:04:05 DUE TO TIME LIMIT ***"),
    ("time-limit", "=>> PBS: job killed: walltime 3620 exceeded limit 3600"),
    ("cancelled", "slurmstepd-n1: error: *** STEP 7.0 ON n1 CANCELLED AT 2025-01-02T03:04:05 ***"),
    ("cancelled", "[2025-01-02T03:04:05.006] error: *** JOB 7 ON n1 CANCELLED AT 2025-01-02T03:04:05 DUE to SIGNAL Terminated ***"),
    ("host-oom", "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch. Some of the step tasks have been OOM Killed."),
    ("host-oom", "slurmstepd: error: Job 7 exceeded memory limit (9000 > 8192), being killed\nslurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-02T03:04:05 ***"),
    ("host-oom", "run.sh: line 4:   812 Killed                  python train.py"),
    ("host-oom", "Killed"),
    ("host-oom", "已杀死"),
    ("host-oom", "ERROR:torch.distributed.elastic.multiprocessing.api:failed (exitcode: -9) local_rank: 0 (pid: 80) of binary: python"),
    ("hardware-fault", "NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus."),
    ("hardware-fault", "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error"),
    ("dataloader-crash", "ERROR: Unexpected segmentation fault encountered in worker."),
    ("device-assert", "../aten/src/ATen/native/cuda/Loss.cu:250: nll_loss_forward: block: [0,0,0], thread: [1,0,0] Assertion `t >= 0 && t < n_classes` failed."),
    ("other-exception", "Segmentation fault (core dumped)"),
    ("nan-loss", "Loss is nan, stopping training"),
]  # fmt: skip
HARMLESS = [
    "E0000 00:00:17.1 1 cuda_dnn.cc:8310] Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN",
    "ERROR: pip's dependency resolver does not currently take into account all the packages that are installed.",
    "df: /root/.triton/autotune: No such file or directory",
    "/usr/bin/ld: cannot find -laio: No such file or directory\ncollect2: error: ld returned 1 exit status",
    "[INFO] ddp_timeout=1800, NCCL_ASYNC_ERROR_HANDLING=1; lower the batch if you get CUDA out of memory",
    "[rank0]:[W102 03:04:05.1 ProcessGroupNCCL.cpp:1250] Warning: WARNING: process group has NOT been destroyed",
    "[W socket.cpp:464] [c10d] The server socket has failed to bind to [::]:29500 (errno: 98 - Address already in use).",
    "wandb: Network error (ConnectionError), entering retry loop.",
    "wandb: ERROR Error while calling W&B API: context deadline exceeded (<Response [500]>)",
    "AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'",
    "'(ReadTimeoutError(\"HTTPSConnectionPool(host='hub', port=443): Read timed out.\"))' thrown while requesting HEAD",
    "Exception ignored in: <function Pool.__del__ at 0x7f>\n" + traceback("OSError: [Errno 9] Bad file descriptor"),
    "--- Logging error ---\n" + traceback("TypeError: not all arguments converted during string formatting"),
    "Exception in thread Thread-3:\n" + traceback("ConnectionError: the tracker does not answer"),
    "Response: the program fails with\nValueError: invalid literal for int()\nso catch it.",
    "Question: how many were Killed in the war?",
    "The following generation flags are not valid and may be ignored: ['cache_implementation'].",
]  # fmt: skip


@pytest.mark.parametrize(("cause", "error"), RAISED)
def test_a_raised_error_is_named_under_its_wrappers(cause, error):
    for text in (TRAINED + traceback(error, prefix="[rank0]: ") + LAUNCHER, traceback(error)):
        report = report_of(text)
        assert (report.verdict, report.cause) == ("failed", cause)
        assert report.lead.params["fixes"]


@pytest.mark.parametrize(("cause", "line"), PRINTED)
def test_an_error_with_no_traceback_is_named(cause, line):
    report = report_of(f"{TRAINED}{line}\n")
    assert (report.verdict, report.cause) == ("failed", cause)


@pytest.mark.parametrize("line", HARMLESS)
def test_an_alarming_line_does_not_fail_a_run(line):
    whole = BANNER + dicts(falling()) + SUMMARY
    for text in (f"{line}\n{whole}", f"{whole}{line}\n", f"{line}\n{TRAINED}", f"{TRAINED}{line}\n"):
        assert report_of(text).verdict == "healthy"
    assert report_of(f"{line}\n{BANNER}").verdict == "unclear"


@pytest.mark.parametrize("order", [(traceback(OOM), WATCHDOG), (WATCHDOG, traceback(OOM))])
def test_a_timeout_is_only_the_echo_of_another_ranks_death(order):
    assert report_of(TRAINED + "".join(order) + LAUNCHER).cause == "device-oom"


def test_the_fixes_come_from_the_runs_own_numbers():
    report = report_of("max_seq_length=2048\n" + TRAINED + traceback(OOM))
    advice = report.next_action.render("en")
    assert advice.index("Batch 2 → 1, accumulation 4 → 8") < advice.index("2048 → 1024")
    assert "2.00 GiB more, with 1.10 GiB free of 14.74 GiB" in report.lead.render("evidence", "en")
    assert (report.lead.place.line, report.lead.place.function) == (42, "train")


def test_memory_that_ran_out_in_an_evaluation_is_mended_there_first():
    report = report_of(TRAINED + traceback(OOM, function="evaluate"))
    assert "per_device_eval_batch_size" in report.lead.params["fixes"][0].render("en")


def test_an_ascend_run_is_given_ascends_variables():
    report = report_of(TRAINED + "EI0002: The wait execution of the Notify register times out.\n")
    assert "HCCL_EXEC_TIMEOUT" in report.next_action.render("zh")


def test_a_save_that_fails_after_the_last_step_fails_the_run():
    report = report_of(BANNER + dicts(falling()) + SUMMARY + traceback("OSError: [Errno 28] No space left on device"))
    assert report.cause == "disk-full"


def test_ctrl_c_is_no_failure():
    report = report_of(TRAINED + traceback("KeyboardInterrupt"))
    assert report.verdict == "healthy"
    assert check_of(report, "interrupted").status == "note"
    assert (report.state, report.headline.key) == ("unfinished", "log.headline.healthy_stopped")
    assert report_of(TRAINED).headline.key == "log.headline.healthy_unfinished"
    assert report_of(TRAINED + SUMMARY + traceback("KeyboardInterrupt")).headline.key == "log.headline.healthy_finished"


def under_xpulse(output, status=2):
    return f"xpulse run: $ python train.py\n{output}xpulse run: exit status {status}\n"


@pytest.mark.parametrize("ending", [LAUNCHER, "xpulse run: exit status 2\n"])
def test_a_refused_command_line_is_the_first_error(ending):
    error = "train.py: error: unrecognized arguments: --stepz 3"
    lead = report_of(f"usage: train.py [-h] [--steps STEPS]\n{error}\n{ending}").lead
    assert (lead.id, lead.place.quote) == ("bad-arguments", error)


def test_a_helpers_refused_command_line_does_not_fail_a_run_that_goes_on():
    assert report_of("plot.py: error: unrecognized arguments: -x\n" + TRAINED).verdict == "healthy"


@pytest.mark.parametrize("piece", [7, 100_000])
def test_an_exit_with_no_known_error_quotes_the_jobs_last_lines(piece):
    text, reader = under_xpulse(TRAINED + "No shard 7.\n\nGiving up.\n\n"), LogReader()
    for at in range(0, len(text), piece):
        reader.feed(text[at : at + piece])
    lead = reader.report().lead
    assert (lead.id, lead.params["words"], lead.place.quote) == ("exit", "No shard 7. | Giving up.", "Giving up.")
    assert text.splitlines()[lead.place.line - 1] == "Giving up."


@pytest.mark.parametrize(
    ("output", "status", "name"),
    [("", 2, "launcher"), (traceback(OOM) + "Bye.\n", 1, "device-oom"), ("Bye.\n", -9, "killed")],
)
def test_last_lines_replace_neither_a_known_error_nor_silence(output, status, name):
    assert report_of(under_xpulse(TRAINED + output, status)).lead.id == name
