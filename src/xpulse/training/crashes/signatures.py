"""The errors that have a name. The first row that matches a line wins."""

import re
from dataclasses import dataclass
from functools import cached_property

from xpulse.training.crashes.crash import Role


@dataclass(frozen=True)
class Signature:
    cause: str
    detail: str
    pattern: str
    role: Role = "real"
    alone: bool = False  # the wording is proof even on a line that does not call itself an error
    final: bool = False

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern)


def _final(cause: str, detail: str, pattern: str, role: Role = "real") -> Signature:
    return Signature(cause, detail, pattern, role, alone=True, final=True)


_ASCEND_CODE = r"(?:code is|code:|code =|result =|retCode=) ?"
_EXIT = r"(?:return code = |exitcode ?:? +|exit code:? |xpulse run: exit status )"
INTERRUPTED = "interrupted"

SIGNATURES = (
    _final("time-limit", "time-limit", r"DUE TO TIME LIMIT|job killed: walltime|TERM_RUNLIMIT"),
    _final(
        "host-oom",
        "oom-kill",
        r"Detected \d+ oom[-_]kill|task \d+: Out Of Memory|OOMKilled|exceeded (?:job )?memory limit|TERM_MEMLIMIT",
    ),
    _final("hardware-fault", "node-failure", r"DUE TO NODE FAILURE"),
    _final("cancelled", "cancelled", r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT"),
    Signature(
        INTERRUPTED,
        INTERRUPTED,
        r"KeyboardInterrupt|got signal: 2\b|Received (?:2|Signals.SIGINT) death|xpulse run: exit status (?:-2|130)\b",
        alone=True,
    ),
    _final("cancelled", "signal", r"got signal: (?:1|15)\b|Received (?:1|15|Signals.SIG(?:HUP|TERM)) death signal"),
    _final("cancelled", "signal", r"xpulse run: exit status (?:-1|-15|129|143)\b|^(?:Terminated|已终止)\s*$"),
    Signature("host-oom", "host-memory", r"DefaultCPUAllocator: (?:can't|not enough)|node running low on memory"),
    Signature(
        "device-oom",
        "device-oom",
        r"(?:CUDA|NPU|HIP|XPU|MPS backend|CUDA error:|Cuda failure(?: 2)?|\[CUDA\]:) '?out of memory"
        rf"|OutOfMemoryError|CU(?:BLAS|DNN)_STATUS_ALLOC_FAILED|\bEL0004\b|{_ASCEND_CODE}207001"
        r"|Failed to CUDA calloc|No available memory for the cache blocks"
        r"|No executable batch size found|No or negligible GPU memory|CUDA_ERROR_OUT_OF_MEMORY"
        r"|cudaErrorMemoryAllocation",
    ),
    Signature("device-oom", "device-oom", r"(?:^|: )(?:CUDA|NPU) out of memory\. Tried to allocate", alone=True),
    Signature(
        "hardware-fault",
        "memory-fault",
        r"uncorrectable ECC|ECC error encountered|cudaErrorECC|UCE ERROR|(?i:multi.bit ECC)|device mem error"
        rf"|{_ASCEND_CODE}50705[345]",
    ),
    Signature(
        "hardware-fault",
        "device-fault",
        r"uncorrectable NVLink|fallen off the bus|GPU is lost|NVRM: Xid|over nvlink or a hardware error"
        r"|Unable to determine the device handle|GPU requires reset"
        rf"|{_ASCEND_CODE}5070(?:56|10)|\bEI001[23]\b",
    ),
    Signature(
        "device-assert",
        "device-assert",
        r"device-side assert triggered|\.cuh?:\d+: .{0,400}Assertion `.{1,300}` failed",
        alone=True,
    ),
    Signature(
        "dataloader-crash",
        "worker-memory",
        r"DataLoader worker \(pid.{1,80}\) (?:is killed|exited unexpectedly)|insufficient shared memory"
        r"|Unexpected (?:segmentation fault|bus error) encountered in worker"
        r"|unable to (?:write to file|allocate shared memory.{0,20}) </torch_",
    ),
    Signature(
        "disk-full",
        "disk-full",
        r"No space left on device|(?i:disk quota exceeded)|\bcode: (?:28|122)\b|os error (?:28|122)\b|file write failed"
        r"|Not enough (?:free )?disk space|not enough space on the disk|unexpected pos \d+ vs \d+"
        r"|磁盘空间不足|设备上没有空间",
    ),
    Signature(
        "dataloader-crash", "worker-error", r"Caught \w+ in DataLoader worker|DataLoader timed out|Pin memory thread"
    ),
    Signature(
        "labels-masked", "labels-masked", r"(?:All|Most) labels in your dataset are -100|masked every label to -100"
    ),
    Signature(
        "empty-dataset",
        "empty-dataset",
        r"Cannot find (?:valid|sufficient) samples|num_samples ?= ?0\b|Invalid key: \d+ is out of bounds for size 0"
        r"|(?i:dataset (?:is|was) empty|empty dataset)|corresponds to no data|EmptyDatasetError"
        r"|enough samples to at least yield one packed|train_dataset has no samples",
    ),
    Signature("empty-dataset", "empty-dataset", r"seems (?:to be not|not to be) a single sample in your", alone=True),
    Signature("batch-mismatch", "batch-mismatch", r"Expected input batch_size \(\d+\) to match target batch_size"),
    Signature(
        "nan-loss",
        "nan-error",
        r"loss scale already at minimum|Minimum loss scale reached"
        r"|(?i:found (?:NaN|Inf) in local|loss (?:is|became) nan"
        r"|\bnan (?:loss|detected|in loss)|Unexpected result (?:nan|inf))|returned nan values|is non-finite",
    ),
    Signature(
        "collective-timeout",
        "collective-timeout",
        r"Watchdog caught collective operation timeout|dump signal due to a collective timeout|\bEI0002\b"
        r"|Notify register times out|Timed out waiting \d+ms for (?:recv|send)|failed to pass monitoredBarrier"
        r"|watchdog got stuck for",
        alone=True,
    ),
    Signature("collective-timeout", "connect-timeout", r"\bEI0006\b|Getting socket times out", alone=True),
    Signature(
        "collective-timeout",
        "connect-timeout",
        r"Socket Timeout|wait timeout after \d+ms"
        r"|Timed out (?:after \d+ seconds waiting for clients|initializing process)"
        r"|client socket has timed out|RendezvousTimeoutError",
    ),
    Signature("nan-loss", "nan-error", r"Loss is (?:nan|-?inf), stopping training", alone=True),
    Signature("host-oom", "host-memory", r"(?<![a-z])(?:_Array)?MemoryError\b|Cannot allocate memory|std::bad_alloc"),
    Signature(
        "other-exception",
        "bad-arguments",
        r": error: (?:unrecognized arguments:|the following arguments are required:|argument \S{1,200}: "
        r"|ambiguous option:|one of the arguments )",
    ),
    Signature("other-exception", "port-in-use", r"\bEJ000[13]\b|[Aa]ddress already in use|EADDRINUSE"),
    Signature("other-exception", "ranks-disagree", r"\bEI0005\b|Detected mismatch between collectives"),
    Signature(
        "other-exception",
        "core-exception",
        rf"{_ASCEND_CODE}5070(?:1[4578]|3[45])|(?:aicore|aivec|vector core) (?:error|exception)",
        "vague",
    ),
    Signature("other-exception", "illegal-access", r"illegal memory access|unspecified launch failure", "vague"),
    Signature(
        "other-exception",
        "peer-lost",
        r"Connection (?:closed|reset) by (?:remote )?peer|remote process exited|ncclRemoteError"
        r"|communicator was aborted"
        rf"|DistNetworkError|RendezvousConnectionError|BrokenPipeError|{_ASCEND_CODE}507057",
        "echo",
    ),
    Signature(
        "other-exception",
        "device-error",
        r"CUDA error: |CU(?:BLAS|DNN)_STATUS_|[NH]CCL (?:function )?[Ee]rror|NPU (?:function )?error"
        r"|ACL stream synchronize failed"
        r"|\bE[ZHE]9999\b|Inner [Ee]rror|ERR0\d{4} ",
        "vague",
    ),
    _final(
        "host-oom",
        "killed",
        rf"{_EXIT}(?:-9|137)\b|Signal 9 \(SIGKILL\)|with (?:signal |<Signals\.)SIGKILL"
        rf"|(?:^|\d |\]|task \d+: )(?:Killed|已杀死)(?:\s*$|  )",
        "vague",
    ),
    _final(
        "other-exception",
        "native-crash",
        rf"Segmentation fault(?: \(core|\s*$|  )|段错误|Fatal Python error|\(core dumped\)|{_EXIT}-(?:4|6|7|8|11)\b",
        "vague",
    ),
    _final(
        "other-exception",
        "launcher",
        r"ChildFailedError(?::|$)|exits with return code = -?[1-9]|failed \(exitcode: -?[1-9]"
        r"|Exited with exit code [1-9]"
        r"|CalledProcessError: Command .{0,40}(?:python|torchrun|deepspeed)|ProcessExitedException:"
        r"|xpulse run: exit status -?[1-9]",
        "wrapper",
    ),
)
