"""The other ranks of a worker's job on this machine."""

from collections.abc import Sequence

from xpulse.capture.options import MAX_PROCESSES
from xpulse.capture.process import Process, all_processes
from xpulse.capture.targets import as_counted_here, find_workers
from xpulse.model.jobs import RANK_VARIABLES

_LAUNCHES = (("MASTER_ADDR", "MASTER_PORT"), ("SLURM_JOB_ID", "SLURM_STEP_ID"), ("PMIX_NAMESPACE",))


def with_siblings(pids: Sequence[int]) -> list[Process]:
    """A launcher stands for its workers. Raises XpulseError for a process that is not there."""
    found = {pid: Process.of(pid) for pid in find_workers(as_counted_here(pids))}
    if launches := {launch for process in found.values() if (launch := _launch_of(process))}:
        related = [one for one in all_processes() if _launch_of(one) in launches and one.has_torch()]
        found |= {one.pid: one for one in _workers_among(related)}
    return list(found.values())[:MAX_PROCESSES]


def _workers_among(related: Sequence[Process]) -> list[Process]:
    """A loader's workers inherit their rank's variables. A launcher may have a scheduler's, and adds its own."""
    ranks = {one.pid: tuple(map(one.variable, RANK_VARIABLES)) for one in related}
    launchers = {one.parent for one in related if ranks.get(one.parent) not in (None, ranks[one.pid])}
    return [one for one in related if one.pid not in launchers and ranks.get(one.parent) != ranks[one.pid]]


def _launch_of(process: Process) -> tuple[object, ...] | None:
    if "--multiprocessing-fork" in process.arguments:  # torch.multiprocessing.spawn sets no variable
        return ("spawn", process.parent)
    if process.rank() is None:
        return None
    values = (tuple(map(process.variable, names)) for names in _LAUNCHES)
    return next((some for some in values if all(some)), None)
