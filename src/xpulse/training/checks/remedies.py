"""What to change after a crash, in order, worked out from the run's own numbers."""

import re

from xpulse.model.catalogue import Message, message
from xpulse.training.checks.check import duration, fix
from xpulse.training.checks.faults import nan_fixes
from xpulse.training.crashes.crash import Crash
from xpulse.training.run import Run

_SIZE = r"([\d.]{1,12}) ?([KMG]iB|bytes)"
_GIB = {"bytes": 2**-30, "KiB": 2**-20, "MiB": 2**-10, "GiB": 1.0}
_FIXED = {
    "oom-kill": ("more_host_memory", "fewer_workers", "stream_data"),
    "host-memory": ("fewer_workers", "stream_data", "more_host_memory"),
    "killed": ("confirm_oom_kill", "fewer_workers", "stream_data", "more_host_memory"),
    "node-failure": ("report_node", "resume"),
    "cancelled": ("who_cancelled", "resume"),
    "signal": ("detach", "who_cancelled", "resume"),
    "memory-fault": ("check_card", "report_node", "resume"),
    "device-fault": ("check_card", "report_node", "resume"),
    "device-assert": ("check_indices", "check_positions", "synchronous"),
    "worker-memory": ("fewer_workers", "shared_memory", "more_host_memory"),
    "worker-error": ("no_workers", "check_sample"),
    "disk-full": ("free_disk", "fewer_checkpoints", "resume"),
    "labels-masked": ("check_markers", "longer_sequences"),
    "empty-dataset": ("count_dataset", "check_columns", "longer_sequences"),
    "collective-timeout": ("find_silent_rank", "equal_batches", "longer_timeout", "check_network"),
    "connect-timeout": ("check_rendezvous", "check_network", "longer_connect_timeout"),
    "port-in-use": ("stop_old_job", "other_port"),
    "ranks-disagree": ("equal_batches",),
    "core-exception": ("synchronous", "check_indices", "check_card"),
    "illegal-access": ("synchronous", "check_indices", "check_card"),
    "device-error": ("synchronous", "check_versions", "check_card"),
    "peer-lost": ("find_silent_rank", "check_network"),
    "native-crash": ("fault_handler", "check_versions"),
    "launcher": ("find_silent_rank",),
    "bad-arguments": ("check_arguments",),
    "exit": ("read_last_lines",),
    "exception": ("read_traceback",),
}


def remedies(run: Run, crash: Crash) -> list[Message]:
    if crash.detail == "device-oom":
        return _out_of_memory(run, crash)
    if crash.detail == "time-limit":
        return [fix("resume"), _more_time(run)]
    if crash.detail == "batch-mismatch":
        sizes = re.findall(r"batch_size \((\d{1,12})\)", crash.message)
        return [
            fix("equal_lengths", logits=int(sizes[0]) if sizes else None, labels=int(sizes[-1]) if sizes else None),
            fix("same_cut"),
        ]
    if crash.detail == "nan-error":
        return nan_fixes(run, run.last_step)
    names = _vendor_names(run, crash)
    return [fix(name, **names) for name in _FIXED[crash.detail]]


def smaller_batch(run: Run) -> list[Message]:
    """Halves the memory of activations and keeps the total batch. Empty if the batch is 1 already."""
    batch, accumulation = run.get("batch_size"), run.get("grad_accum")
    if not isinstance(batch, int) or batch < 1:
        return [fix("halve_batch")]
    if batch == 1:
        return _shorter_sequences(run)
    divisor = next((prime for prime in (2, 3, 5, 7) if batch % prime == 0), batch)
    if not accumulation:
        return [fix("batch_only", batch=batch, smaller=batch // divisor, factor=divisor)]
    return [fix("batch", batch=batch, smaller=batch // divisor, accum=accumulation, more=accumulation * divisor)]


def _gibibytes(text: str, pattern: str) -> float | None:
    found = re.search(pattern.replace("SIZE", _SIZE), text)
    try:
        return float(found[1]) * _GIB[found[2]] if found else None
    except ValueError:
        return None


def _shorter_sequences(run: Run) -> list[Message]:
    length = run.get("seq_length")
    return [
        fix("sequence", length=length, shorter=length // 2)
        if isinstance(length, int) and length > 1
        else fix("halve_sequence")
    ]


def allocation(crash: Crash) -> Message:
    wanted, capacity, free = _sizes(crash)
    known = "known" if wanted and capacity else "unknown"
    return message(f"log_errors.sizes.{known}", wanted=wanted, capacity=capacity, free=free)


def _sizes(crash: Crash) -> tuple[float | None, float | None, float | None]:
    """What was asked for, the card's size, and what was free."""
    capacity = _gibibytes(crash.message, r"total capaci?ty of SIZE") or _gibibytes(crash.message, "SIZE total capacity")
    return _gibibytes(crash.message, "Tried to allocate SIZE"), capacity, _gibibytes(crash.message, "SIZE (?:is )?free")


def _out_of_memory(run: Run, crash: Crash) -> list[Message]:
    wanted, capacity, free = _sizes(crash)
    own = _gibibytes(crash.message, "this process has SIZE") or _gibibytes(crash.message, "SIZE reserved in total")
    idle = _gibibytes(crash.message, "SIZE is reserved by PyTorch but unallocated")
    allocated = _gibibytes(crash.message, "SIZE already allocated")
    if idle is None and own and allocated:
        idle = own - allocated
    fixes = []
    if capacity and own and free is not None and (others := capacity - free - own) > max(2, 0.15 * capacity):
        fixes.append(fix("other_process", held=others))
    if crash.during == "evaluation":
        fixes.append(fix("evaluation_batch"))
    if wanted and idle and idle >= wanted:
        fixes.append(fix("fragmentation", idle=idle, wanted=wanted, **_vendor_names(run, crash)))
    weights = (
        [fix("shard")]
        if "quantised" in run.notices or run.framework in ("megatron", "mindspeed", "torchtitan")
        else [fix("quantise"), fix("shard")]
    )
    if crash.during == "loading":
        return fixes + weights
    if crash.during == "optimizer":
        return [*fixes, fix("smaller_optimizer"), *weights]
    fixes += smaller_batch(run)
    if run.get("batch_size") != 1:
        fixes += _shorter_sequences(run)
    if "checkpointing" not in run.notices and run.framework != "unsloth":
        fixes.append(fix("checkpointing"))
    return fixes + weights[:1]


def _more_time(run: Run) -> Message:
    total, elapsed = run.get("total_steps"), run.progress.value("elapsed", -1) if len(run.progress) else None
    if not (total and elapsed and run.last_step):
        return fix("more_time")
    needed = elapsed * total / run.last_step
    return fix("more_time_for", done=run.last_step, total=total, took=duration(elapsed), needed=duration(needed))


def _vendor_names(run: Run, crash: Crash) -> dict[str, str]:
    if "ascend" in run.notices or re.search(r"NPU|\bE[A-Z]\d{4}\b", crash.message):
        return {
            "allocator": "PYTORCH_NPU_ALLOC_CONF",
            "blocking": "ASCEND_LAUNCH_BLOCKING",
            "timeout": "HCCL_EXEC_TIMEOUT",
            "connect": "HCCL_CONNECT_TIMEOUT",
            "interface": "HCCL_SOCKET_IFNAME",
        }
    return {
        "allocator": "PYTORCH_CUDA_ALLOC_CONF",
        "blocking": "CUDA_LAUNCH_BLOCKING",
        "timeout": "ddp_timeout",
        "connect": "ddp_timeout",
        "interface": "NCCL_SOCKET_IFNAME",
    }
