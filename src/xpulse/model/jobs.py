"""The jobs on one node, as its agent reports them. The server joins the nodes' shares by their keys."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Launcher = Literal["slurm", "kubernetes", "torchrun", "mpi", "process"]
FACT = "jobs"  # in the inventory: a list of `Share`
DEPARTURE = "job_left"  # a parcel, so that a job which ends while the server is away is not missed
# Where a launcher puts a process's rank, the innermost launcher first. RANK_ID is MindSpore's.
RANK_VARIABLES = (
    *("RANK", "RANK_ID", "OMPI_COMM_WORLD_RANK", "PMI_RANK"),
    *("SLURM_PROCID", "PMIX_RANK", "JOB_COMPLETION_INDEX"),
)


def first_number(values: Iterable[str | None]) -> int | None:
    """Of some variables' values."""
    return next((int(value) for value in values if value and re.fullmatch(r"[0-9]{1,9}", value)), None)


@dataclass(frozen=True)
class Member:
    """A process of a job that is on cards. With `started_ms`, `pid` names its series."""

    pid: int
    started_ms: int
    slots: tuple[str, ...]
    rank: int | None = None
    local_rank: int | None = None
    container: str | None = None
    container_pid: int | None = None


@dataclass(frozen=True)
class Share:
    """What one job has on one node. A local `key` means something on this node only."""

    key: str
    launcher: Launcher
    started_ms: int
    is_local: bool = False
    name: str | None = None
    owner: str | None = None
    command: str | None = None  # secrets masked
    launcher_id: str | None = None  # what the scheduler's own commands call it
    world_size: int | None = None
    allocated: tuple[str, ...] = ()  # the slots that a scheduler gave it, used or not
    members: tuple[Member, ...] = ()

    @property
    def slots(self) -> list[str]:
        return list(dict.fromkeys([*self.allocated, *(slot for member in self.members for slot in member.slots)]))


@dataclass(frozen=True)
class Departure:
    share: Share
    until_ms: int
