"""What other features ask about jobs: `hub.service(Jobs)`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from xpulse.model.jobs import DEPARTURE, Departure
from xpulse.server.card_table import CardTable, natural_order
from xpulse.server.features.jobs.accounting import Accountant
from xpulse.server.features.jobs.entry import Holdings
from xpulse.server.features.jobs.ledger import Ledger
from xpulse.server.features.storage import Storage
from xpulse.server.hub import Chore, Hub
from xpulse.server.misnamed import not_found
from xpulse.server.nodes import Node
from xpulse.store.expiry import Expiring
from xpulse.store.records import jobs as tables
from xpulse.store.records.jobs import Hold, Job, JobWorker

__all__ = ["Hold", "Holdings", "Job", "JobParts", "JobWorker", "Jobs", "Rates"]

_MOST_SUGGESTED_FROM = 500


@dataclass(frozen=True)
class JobParts:
    """Everything that a job has or had. What it still has has no `until_ms`."""

    job: Job
    nodes: list[Node]
    holds: list[Hold]
    workers: list[JobWorker]


@dataclass(frozen=True)
class Rates:
    """Of the cards that report now. Utilisation is the mean over all of them, held or not."""

    cards: int
    held: int
    by_scheduler: int
    utilization_pct: float | None
    held_utilization_pct: float | None = None

    @property
    def allocation_pct(self) -> float | None:
        return 100 * self.held / self.cards if self.cards else None


class Jobs:
    """`holdings`, `running`, `holders`, `worker` and `rates` look at memory only; the rest need a thread."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._ledger, self._cards = Ledger(hub), hub.service(CardTable)
        self._held: tuple[object, object, NDArray[np.bool_]] = (None, None, np.zeros((2, 0), bool))
        # By name, each gives the data of one more section of a job's page: see web/static/jobs/sections.js.
        self.sections: dict[str, Callable[[JobParts], Any]] = {}
        hub.on_parcel(DEPARTURE, Departure, self._ledger.take_departure)
        hub.chores += [Chore(1, self._ledger.update), Chore(5, Accountant(hub).count_due)]
        job_id, storage = tables.jobs.c.id, hub.service(Storage)
        parts = [(tables.holds.c.job, job_id), (tables.workers.c.job, job_id)]
        storage.expire(Expiring("records", tables.jobs.c.ended_ms, parts))
        storage.expire(Expiring("records", tables.owner_hours.c.hour_ms))

    @property
    def holdings(self) -> Holdings:
        """The same object for as long as nothing changes."""
        return self._ledger.holdings

    def running(self, job_id: str) -> Job | None:
        """None once it has ended."""
        return self.holdings.jobs.get(job_id)

    def holders(self, node_key: str, slot: str | None = None) -> list[Job]:
        """The jobs that hold this card now, or any card of the node."""
        holdings = self.holdings
        ids = (hold.job for hold in holdings.holds.get(node_key, ()) if slot in (None, hold.slot))
        return [holdings.jobs[job_id] for job_id in dict.fromkeys(ids)]

    def worker(self, node_key: str, pid: int) -> JobWorker | None:
        return next((one for one in self.holdings.workers.get(node_key, ()) if one.pid == pid), None)

    def rates(self) -> Rates:
        cards, holdings = self._cards.now(), self.holdings
        if self._held[0] is not cards.rows or self._held[1] is not holdings:
            marks = np.zeros((2, len(cards.devices)), bool)
            for hold in (hold for holds in holdings.holds.values() for hold in holds):
                if (row := cards.rows.get((hold.node, hold.slot))) is not None:
                    marks[: 1 + hold.is_allocated, row] = True
            self._held = (cards.rows, holdings, marks)
        else:
            marks = self._held[2]
        is_there = np.array([device.health != "lost" for device in cards.devices], bool)
        is_there &= ~cards.by_card(cards.silent).astype(bool)
        loads = cards.column("utilization_pct")
        held, by_scheduler = (marks & is_there).sum(axis=1).tolist()
        means = (None if np.isnan(some).all() else float(np.nanmean(some)) for some in (loads, loads[marks[0]]))
        return Rates(int(is_there.sum()), held, by_scheduler, *means)

    def holds_during(self, node_keys: Collection[str] | None, start_ms: int, end_ms: int) -> list[Hold]:
        """On those nodes, or on all. For one moment, give it as both ends."""
        where = [] if node_keys is None else [tables.holds.c.node.in_(node_keys)]
        with self._hub.records.reading() as connection:
            return tables.find_holds(connection, tables.held_during(start_ms, end_ms), *where)

    def holders_at(self, node_key: str, slot: str | None, time_ms: int) -> list[Job]:
        ids = {hold.job for hold in self.holds_during([node_key], time_ms, time_ms) if slot in (None, hold.slot)}
        with self._hub.records.reading() as connection:
            return tables.find_jobs(connection, tables.jobs.c.id.in_(ids))

    def named(self, name: str) -> Job:
        """By its id, or else the newest with that Slurm id or that name."""
        job = tables.jobs.c
        with self._hub.records.reading() as connection:
            for column in (job.id, job.launcher_id, job.name):
                if "\0" not in name and (found := tables.find_jobs(connection, column == name, limit=1)):
                    return found[0]
            newest = tables.find_jobs(connection, limit=_MOST_SUGGESTED_FROM)
        raise not_found("jobs.no_job", name, (one.name for one in newest if one.name))

    def during(self, start_ms: int, end_ms: int, limit: int) -> list[Job]:
        """Those that ran at some time in the range: the running ones first, then the newest."""
        job = tables.jobs.c
        with self._hub.records.reading() as connection:
            found = tables.find_jobs(connection, job.started_ms <= end_ms, job.ended_ms.is_(None), limit=limit)
            ended = (job.started_ms <= end_ms, job.ended_ms >= start_ms)
            return found + tables.find_jobs(connection, *ended, limit=limit - len(found))

    def parts(self, job: Job) -> JobParts:
        with self._hub.records.reading() as connection:
            holds = tables.find_holds(connection, tables.holds.c.job == job.id)
            workers = tables.find_workers(connection, tables.workers.c.job == job.id)
        nodes = filter(None, map(self._hub.nodes.by_key, {hold.node for hold in holds}))
        return JobParts(job, sorted(nodes, key=lambda node: natural_order(node.name)), holds, workers)

    def card_totals(self, job_ids: Collection[str]) -> list[Any]:
        """A row for each card of each job: job, node, slot, whether it is still held, idle streak, then USAGE."""
        hold = tables.holds.c
        is_open = func.count(hold.until_ms) < func.count()
        # Of a card that was held more than once, the streak of the present hold.
        streak = func.coalesce(
            func.max(hold.idle_streak_s).filter(hold.until_ms.is_(None)), func.max(hold.idle_streak_s)
        )
        query = select(hold.job, hold.node, hold.slot, is_open, streak, *(func.sum(hold[n]) for n in tables.USAGE))
        with self._hub.records.reading() as connection:
            return list(connection.execute(query.where(hold.job.in_(job_ids)).group_by(hold.job, hold.node, hold.slot)))
