"""Tells a process's job and rank from its environment and control group. Pure: nothing is read here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from xpulse.model.jobs import RANK_VARIABLES, Launcher, first_number

_LOCAL_RANKS = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
_WORLD_SIZES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
# An environment holds passwords and keys. Nothing but these names is ever kept.
KEPT = frozenset(
    (
        *RANK_VARIABLES,
        *_LOCAL_RANKS,
        *_WORLD_SIZES,
        *("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "LOCAL_WORLD_SIZE", "PMIX_NAMESPACE", "HOSTNAME"),
        *("SLURM_JOB_ID", "SLURM_JOB_NAME", "SLURM_JOB_USER", "SLURM_CLUSTER_NAME", "SLURM_STEP_ID"),
        *("SLURM_JOB_GPUS", "SLURM_STEP_GPUS"),
    )
)
_MAX_VALUE_CHARS = 253
_KEPT_BYTES = frozenset(name.encode() for name in KEPT)
_UUID = r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}"
_POD = re.compile(rf"pod({_UUID})")
_CONTAINER = re.compile(r"[/-]([0-9a-f]{12})[0-9a-f]{52}(?![0-9a-f])")
_SLURM_JOB = re.compile(r"slurm[^\n]*/job_(\d{1,12})\b")
_HYDRA_CONTROL = re.compile(r"--control-port (\S+)|--upstream-host (\S+) .*?--upstream-port (\d+)")
_LOOPBACK = re.compile(r"localhost.*|127\..*|::1|0\.0\.0\.0")


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str


@dataclass(frozen=True)
class Origin:
    """What /proc says of where a process came from. `root` is the first process of the command that started it."""

    root: str
    root_command: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    cgroup: str = ""
    container_pid: int | None = None
    is_denied: bool = False  # its environment may not be read


@dataclass(frozen=True)
class Launch:
    key: str
    launcher: Launcher
    is_local: bool = False
    name: str | None = None
    owner: str | None = None
    launcher_id: str | None = None
    rank: int | None = None
    local_rank: int | None = None
    world_size: int | None = None
    container: str | None = None


def kept_variables(environ: bytes) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in environ.split(b"\0"):
        name, _, value = entry.partition(b"=")
        if value and name in _KEPT_BYTES:
            shown = value.decode(errors="replace")[:_MAX_VALUE_CHARS]
            found.setdefault(name.decode(), "".join(one if one.isprintable() else " " for one in shown))
    return found


def pod_uid(cgroup: str) -> str | None:
    found = _POD.search(cgroup)
    return found[1].replace("_", "-") if found else None


def slurm_cards(environment: Mapping[str, str]) -> list[str]:
    """A step inherits the job's list from the batch script's node, where the numbers may be other ones."""
    listed = environment.get("SLURM_STEP_GPUS" if "SLURM_STEP_ID" in environment else "SLURM_JOB_GPUS", "")
    return [number for number in listed.split(",") if number]


def launch_of(origin: Origin, pods: Mapping[str, Pod]) -> Launch:
    """The outermost launcher names the job, and the innermost gives the rank."""
    environment = origin.environment
    found = _CONTAINER.search(origin.cgroup)
    container = found[1] if found else None
    launch = (
        _slurm(origin)
        or _kubernetes(origin, pods)
        or _torchrun(environment, container)
        or _mpi(origin)
        or Launch(f"process:{origin.root}", "process", is_local=True)
    )
    return replace(
        launch,
        rank=first_number(map(environment.get, RANK_VARIABLES)),
        local_rank=first_number(map(environment.get, _LOCAL_RANKS)),
        world_size=first_number(map(environment.get, _WORLD_SIZES)),
        container=launch.container or container,
    )


def _slurm(origin: Origin) -> Launch | None:
    environment = origin.environment
    in_cgroup = _SLURM_JOB.search(origin.cgroup)  # newer releases put an opaque id there
    number = in_cgroup[1] if in_cgroup else environment.get("SLURM_JOB_ID")
    if not number:
        return None
    key = f"slurm:{environment.get('SLURM_CLUSTER_NAME', '')}:{number}"
    name, owner = environment.get("SLURM_JOB_NAME"), environment.get("SLURM_JOB_USER")
    is_default_name = name in ("bash", "sh", "zsh", "wrap", "sbatch", "interactive", "python", "torchrun")
    return Launch(key, "slurm", name=None if is_default_name else name, owner=owner, launcher_id=number)


def _kubernetes(origin: Origin, pods: Mapping[str, Pod]) -> Launch | None:
    if (uid := pod_uid(origin.cgroup)) is None:
        return None
    environment, pod = origin.environment, pods.get(uid)
    pod_name, namespace = pod.name if pod else environment.get("HOSTNAME"), pod.namespace if pod else None
    index, hostname = environment.get("JOB_COMPLETION_INDEX"), environment.get("HOSTNAME", "")
    inner = _torchrun(environment, None) or _mpi(origin)
    if index and hostname.endswith(f"-{index}"):  # an indexed Job calls its pods' hosts NAME-INDEX
        name = hostname.removesuffix(f"-{index}")
        key = f"{namespace}/{name}"
    elif inner and not inner.is_local:
        name = re.sub(r"-(?:master|worker|launcher|node)(?:-\d+)+(?:-\w{5})?$", "", pod_name or "")
        key = f"{namespace}/{inner.key}"
    else:
        name, key = pod_name or "", uid
    return Launch(f"kubernetes:{key}", "kubernetes", name=name or None, owner=namespace, container=pod_name)


def _torchrun(environment: Mapping[str, str], container: str | None) -> Launch | None:
    """Also DeepSpeed, Accelerate and whatever else sets PyTorch's variables before it starts a worker."""
    run_id, address = environment.get("TORCHELASTIC_RUN_ID", "none"), environment.get("MASTER_ADDR")
    if not address or "RANK" not in environment:
        return None
    if re.fullmatch(_UUID, run_id):
        return Launch(f"torchrun:{run_id}", "torchrun")
    # An elastic job, which has an id, takes a new port at each restart.
    meeting = f"{address}:{environment.get('MASTER_PORT', '') if run_id == 'none' else run_id}"
    is_alone = _LOOPBACK.fullmatch(address) or environment.get("LOCAL_WORLD_SIZE", "") == environment.get("WORLD_SIZE")
    if is_alone:  # each container has a loopback address of its own
        return Launch(f"torchrun:{container or ''}:{meeting}", "torchrun", is_local=True)
    return Launch(f"torchrun:{meeting}", "torchrun")


def _mpi(origin: Origin) -> Launch | None:
    if namespace := origin.environment.get("PMIX_NAMESPACE"):
        return Launch(f"mpi:{namespace}", "mpi")
    if not {"PMI_RANK", "OMPI_COMM_WORLD_RANK"} & origin.environment.keys():
        return None
    # MPICH and Intel MPI give no id, but every node's proxy calls back to the same address.
    if control := _HYDRA_CONTROL.search(origin.root_command or ""):
        return Launch(f"mpi:{':'.join(filter(None, control.groups()))}", "mpi")
    return Launch(f"mpi:{origin.root}", "mpi", is_local=True)
