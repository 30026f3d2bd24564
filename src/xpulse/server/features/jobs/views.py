"""What the Jobs page, a job's page and the API say of jobs."""

import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from xpulse.formats.wire import LAST_TIME_MS
from xpulse.model.clock import now_ms
from xpulse.model.findings import Finding
from xpulse.server.card_states import IDLE_PCT
from xpulse.server.card_table import CardTable
from xpulse.server.features.jobs.advice import CardUse, advice_for
from xpulse.server.features.jobs.service import Job, Jobs
from xpulse.server.hub import Hub
from xpulse.store.records.jobs import Usage, usage_by_owner
from xpulse.web.wording import finding_for_page

MOST_LISTED = 2000
_FRESH_S_PER_NODE = 0.02


@dataclass(frozen=True)
class Summary:
    """`cards` are those it holds now, or all that it held if it has ended. `usage` is of its whole life."""

    job: Job
    state: str
    cards: list[CardUse]
    usage: Usage
    load_now_pct: float | None
    advice: list[Finding]

    def to_json(self) -> dict[str, Any]:
        """Public, through /api/v1/jobs."""
        job = self.job
        return {
            "id": job.id,
            "name": job.name,
            "owner": job.owner,
            "launcher": job.launcher,
            "launcher_id": job.launcher_id,
            "state": self.state,
            "start": job.started_ms,
            "end": job.ended_ms,
            "nodes": sorted({card.node for card in self.cards}),
            "cards": len(self.cards),
            **usage_json(self.usage),
        }

    def for_page(self) -> dict[str, Any]:
        advice = [finding_for_page(finding) for finding in self.advice]
        return {**self.to_json(), "load_now_pct": self.load_now_pct, "advice": advice}


def usage_json(usage: Usage) -> dict[str, float | None]:
    figures = {
        name: getattr(usage, name) for name in ("card_hours", "idle_card_hours", "utilization_pct", "energy_kwh")
    }
    return {name: None if value is None else round(value, 4) for name, value in figures.items()}


def total_of(usages: Sequence[Sequence[float]]) -> Usage:
    return Usage(*map(sum, zip(*usages, strict=True)))


class Views:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._jobs, self._cards = hub.service(Jobs), hub.service(CardTable)
        self._overview: tuple[int, float, dict[str, Any]] = (0, 0.0, {})

    def summaries(self, jobs: Sequence[Job]) -> list[Summary]:
        rows: dict[str, list[Any]] = {job.id: [] for job in jobs}
        for row in self._jobs.card_totals(rows):
            rows[row[0]].append(row)
        cards = self._cards.now()
        loads = np.append(cards.column("utilization_pct"), np.nan).tolist()
        names = {node.key: node.name for node in self._hub.nodes}
        heard = {node.key for node, is_silent in zip(cards.nodes, cards.silent, strict=True) if not is_silent}
        summaries = []
        for job in jobs:
            has_ended, uses, known, is_heard = job.ended_ms is not None, [], [], False
            for _, node, slot, is_held, streak_s, *usage in rows[job.id]:
                if is_held or has_ended:
                    load = loads[cards.rows.get((node, slot), -1) if is_held else -1]
                    known += [] if np.isnan(load) else [load]
                    is_heard |= node in heard
                    device = slot.partition(":")[2]
                    uses.append(CardUse(names.get(node, node), device, Usage(*usage), streak_s, load >= IDLE_PCT))
            state = "ended" if has_ended else "running" if is_heard else "silent"
            advice = [] if state == "silent" else advice_for(uses, has_ended=has_ended)
            total = total_of([row[5:] for row in rows[job.id]])
            summaries.append(Summary(job, state, uses, total, sum(known) / len(known) if known else None, advice))
        return summaries

    def overview(self, seconds: int) -> dict[str, Any]:
        asked, made_at, overview = self._overview
        if asked != seconds or time.monotonic() - made_at > _FRESH_S_PER_NODE * len(self._hub.nodes):
            overview = self._overview_of(max(0, now_ms() - 1000 * seconds), now_ms())
            self._overview = (seconds, time.monotonic(), overview)
        return {**overview, "now": now_ms()}

    def _overview_of(self, start_ms: int, end_ms: int) -> dict[str, Any]:
        found, rates = self._jobs.during(start_ms, LAST_TIME_MS, MOST_LISTED + 1), self._jobs.rates()
        summaries = self.summaries(found[:MOST_LISTED])
        with self._hub.records.reading() as connection:
            owners = usage_by_owner(connection, start_ms, end_ms)
        held: dict[str | None, int] = {}
        for one in summaries:
            held[one.job.owner] = held.get(one.job.owner, 0) + len(one.cards) * (one.state != "ended")
        return {
            "jobs": [summary.for_page() for summary in summaries],
            "is_cut": len(found) > MOST_LISTED,
            "rates": {**vars(rates), "allocation_pct": rates.allocation_pct},
            "usage": usage_json(total_of([astuple(usage) for usage in owners.values()])),
            "owners": [
                {"owner": owner, "cards": held.get(owner, 0), **usage_json(owners.get(owner, Usage()))}
                for owner in {**owners, **held}
            ],
        }
