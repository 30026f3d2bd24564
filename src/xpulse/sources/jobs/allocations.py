"""The cards that Slurm or Kubernetes has handed out on this node, used or not.

Everything comes from local files: a thousand agents that asked the scheduler would slow it down for everybody.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from xpulse.model.readings import Device
from xpulse.sources.jobs.launchers import Origin, Pod, pod_uid, slurm_cards
from xpulse.sources.jobs.origins import origin_of, read_text

POD_DEVICES = "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
POD_LOGS = "var/log/pods"
_MAX_CHECKPOINT_BYTES = 16 << 20
_TRIES_PER_GROUP = 4
_CARD_RESOURCE = re.compile(r"nvidia\.com/|huawei\.com/(?:ascend|npu)", re.IGNORECASE)


@dataclass(frozen=True)
class Allocation:
    """`origin` is that of some process inside it. `cards` are as the scheduler writes them."""

    origin: Origin
    cards: tuple[str, ...]


@dataclass(frozen=True)
class Schedule:
    allocations: tuple[Allocation, ...] = ()
    pods: dict[str, Pod] = field(default_factory=dict)
    is_denied: bool = False  # the kubelet's file is there, but may not be read


class _Entry(msgspec.Struct):
    PodUID: str
    ResourceName: str
    DeviceIDs: dict[str, list[str]] | list[str] | None = None  # by NUMA node since Kubernetes 1.20


class _Data(msgspec.Struct):
    PodDeviceEntries: list[_Entry] | None = None


class _Checkpoint(msgspec.Struct):
    Data: _Data


def pod_cards(checkpoint: bytes) -> dict[str, list[str]]:
    """By pod. The kubelet leaves a finished pod in the file until it next hands out a device."""
    found: dict[str, list[str]] = {}
    with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        for entry in msgspec.json.decode(checkpoint, type=_Checkpoint).Data.PodDeviceEntries or ():
            if _CARD_RESOURCE.match(entry.ResourceName) and (ids := entry.DeviceIDs):
                flat = ids if isinstance(ids, list) else [one for some in ids.values() for one in some]
                found.setdefault(entry.PodUID, []).extend(flat)
    return found


def slots_named(cards: Sequence[str], devices: Sequence[Device]) -> list[str]:
    """A slice of a card (MIG, a virtual NPU) names none: it is known only once a process runs on it."""
    chips = sorted((one for one in devices if one.vendor == "ascend"), key=lambda one: (one.card, one.chip))
    has_dies = any(one.chip for one in chips)
    by_name = {str(one.card): one.slot for one in devices if one.vendor != "ascend" or not has_dies}
    by_name |= {one.uid: one.slot for one in devices if one.uid}
    by_name |= {f"npu-{at if has_dies else one.card}": one.slot for at, one in enumerate(chips)}
    names = (re.sub(r"^Ascend\w+-(?=\d+$)", "npu-", card.partition("::")[0]) for card in cards)  # "::" is a time slice
    return list(dict.fromkeys(by_name[name] for name in names if name in by_name))


class Schedulers:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root, self._proc = root, root / "proc"
        self._cgroups: dict[str, str] = {}  # by pid; empty for a process that no scheduler started

    def read(self) -> Schedule:
        groups = self._scheduled_processes()
        if not groups:
            return Schedule()
        assigned, is_denied = self._assigned()
        allocations = [*self._of_slurm(groups), *self._of_pods(groups, assigned)]
        return Schedule(tuple(allocations), self.pods(), is_denied)

    def pods(self) -> dict[str, Pod]:
        with contextlib.suppress(OSError):
            parts = (folder.name.split("_") for folder in (self._root / POD_LOGS).iterdir())
            return {part[2]: Pod(part[0], part[1]) for part in parts if len(part) == 3}
        return {}

    def _scheduled_processes(self) -> dict[str, list[int]]:
        """By control group. Only a new process's is read, since a node may have thousands."""
        try:
            pids = [name for name in os.listdir(self._proc) if name.isdecimal()]  # noqa: PTH208 (far cheaper)
        except OSError:
            return {}
        known = self._cgroups
        self._cgroups = {pid: known[pid] if pid in known else self._cgroup_of(pid) for pid in pids}
        groups: dict[str, list[int]] = {}
        for pid, cgroup in self._cgroups.items():
            if cgroup:
                groups.setdefault(cgroup, []).append(int(pid))
        return groups

    def _cgroup_of(self, pid: str) -> str:
        cgroup = read_text(self._proc / pid, "cgroup")
        return cgroup if "slurm" in cgroup or pod_uid(cgroup) else ""

    def _assigned(self) -> tuple[dict[str, list[str]], bool]:
        try:
            with (self._root / POD_DEVICES).open("rb") as file:
                return pod_cards(file.read(_MAX_CHECKPOINT_BYTES)), False
        except OSError as error:
            return {}, isinstance(error, PermissionError)

    def _origins(self, pids: list[int]) -> Iterator[Origin]:
        return filter(None, (origin_of(pid, self._proc) for pid in sorted(pids)[:_TRIES_PER_GROUP]))

    def _of_slurm(self, groups: dict[str, list[int]]) -> Iterator[Allocation]:
        for cgroup, pids in groups.items():
            if "slurm" in cgroup and (
                origin := next((one for one in self._origins(pids) if slurm_cards(one.environment)), None)
            ):
                yield Allocation(origin, tuple(slurm_cards(origin.environment)))

    def _of_pods(self, groups: dict[str, list[int]], assigned: dict[str, list[str]]) -> Iterator[Allocation]:
        for uid, cards in assigned.items():
            inside = (one for cgroup, pids in groups.items() if pod_uid(cgroup) == uid for one in self._origins(pids))
            # The pod's pause process has next to no environment.
            if origin := max(inside, key=lambda one: len(one.environment), default=None):
                yield Allocation(origin, tuple(cards))
