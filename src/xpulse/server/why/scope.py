"""What a question is about: which nodes, cards, workers and runs, over which time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.server.features.jobs.sections import Sections
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.history import time_range
from xpulse.server.hub import Hub
from xpulse.server.nodes import Node
from xpulse.server.runs.record import RunRecord
from xpulse.server.runs.service import Runs
from xpulse.server.runs.views import name_of
from xpulse.store.records.jobs import Job, JobWorker
from xpulse.store.samples.series import HOUR_MS

_AFTER_MS = 120_000  # a fault may be reported a little after the job that it ended
_SMALL_JOB_NODES = 16
_MOST_RUNS = 256


@dataclass(frozen=True)
class Scope:
    """`slots` is by a node's key; a node without an entry counts with all its cards."""

    subject: str
    nodes: Sequence[Node]
    start_ms: int
    end_ms: int
    slots: Mapping[str, Collection[str]]
    runs: Sequence[RunRecord]
    workers: Sequence[JobWorker] = ()
    job: Job | None = None

    def has_card(self, node: Node, slot: str) -> bool:
        return slot in self.slots.get(node.key, (slot,))


def scope_of(hub: Hub, job: str, node: str, run: str, start_ms: int | None, end_ms: int | None) -> Scope:
    if bool(job) + bool(node) + bool(run) != 1:
        raise XpulseError("why.error.one_subject")
    if job:
        return job_scope(hub, hub.service(Jobs).named(job), start_ms, end_ms)
    if run:
        return run_scope(hub, hub.service(Runs).get(run))
    return node_scope(hub, hub.nodes.named(node), *time_range(start_ms, end_ms))


def job_scope(hub: Hub, job: Job, start_ms: int | None = None, end_ms: int | None = None) -> Scope:
    parts = hub.service(Jobs).parts(job)
    start_ms, end_ms = _window(hub, parts.nodes, job.started_ms, job.ended_ms, start_ms, end_ms)
    slots: dict[str, set[str]] = {node.key: set() for node in parts.nodes}
    for hold in parts.holds:
        if hold.since_ms <= end_ms and (hold.until_ms or end_ms) >= start_ms:
            slots.setdefault(hold.node, set()).add(hold.slot)
    runs = _latest([run for run in hub.service(Sections).runs_of(parts) if run.started_ms <= end_ms])
    return Scope(job.name or job.id, parts.nodes, start_ms, end_ms, slots, runs, parts.workers, job)


def run_scope(hub: Hub, run: RunRecord) -> Scope:
    """That of its job, where one is known."""
    jobs, ended_ms = hub.service(Jobs), run.updated_ms if run.is_over else None
    for writer in run.writers:
        for job in (
            jobs.holders_at(writer.node, writer.slots[0], run.progress_ms or run.updated_ms) if writer.slots else ()
        ):
            return replace(job_scope(hub, job, None, ended_ms and ended_ms + _AFTER_MS), subject=name_of(run))
    nodes = [node for key in sorted(run.nodes) if (node := hub.nodes.by_key(key))]
    slots: dict[str, set[str]] = {}
    for writer in run.writers:
        slots.setdefault(writer.node, set()).update(writer.slots)
    return Scope(name_of(run), nodes, *_window(hub, nodes, run.started_ms, ended_ms, None, None), slots, [run])


def node_scope(hub: Hub, node: Node, start_ms: int, end_ms: int) -> Scope:
    """With the whole of the job that had the node, if only one did: a card is told from its victims among them."""
    jobs = hub.service(Jobs)
    held_by = {hold.job for hold in jobs.holds_during([node.key], start_ms, end_ms)}
    if len(held_by) == 1:
        return job_scope(hub, jobs.named(held_by.pop()), start_ms, end_ms)
    runs = hub.service(Runs).find(node.key, start_ms=start_ms, end_ms=end_ms)
    return Scope(node.name, [node], start_ms, end_ms, {}, runs if len(runs) == 1 else [])


def _window(
    hub: Hub, nodes: Sequence[Node], began_ms: int, ended_ms: int | None, start_ms: int | None, end_ms: int | None
) -> tuple[int, int]:
    # Samples that another server has yet to pass on must not look like cards that fell silent.
    known_ms = min(now_ms(), max(began_ms, start_ms or 0, hub.peers.complete_until_ms(nodes)))
    last_ms = min(known_ms, ended_ms + _AFTER_MS) if ended_ms else known_ms
    end_ms = last_ms if end_ms is None else min(end_ms, last_ms)
    back_ms = (6 if len(nodes) <= _SMALL_JOB_NODES else 1) * HOUR_MS
    start_ms = max(began_ms, end_ms - back_ms if start_ms is None else start_ms)
    if start_ms > end_ms:
        raise XpulseError("why.error.not_then")
    return start_ms, end_ms


def _latest(runs: Sequence[RunRecord]) -> list[RunRecord]:
    """Of each log, its last launch."""
    return list({run.log: run for run in sorted(runs, key=lambda run: run.launch)}.values())[:_MOST_RUNS]
