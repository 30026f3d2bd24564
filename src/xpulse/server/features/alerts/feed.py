"""Hands every live report to the rules, a whole fleet's worth at a time."""

import math
import time
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from xpulse.alerts.alert import Spot, Subject
from xpulse.alerts.board import Numbers, Rows
from xpulse.alerts.engine import HEALTH_LEVELS, Engine
from xpulse.formats.wire import Inventory
from xpulse.model.clock import now_ms
from xpulse.model.metrics import METRICS
from xpulse.model.readings import Device
from xpulse.server.features.alerts.subjects import subject_of
from xpulse.server.features.jobs.service import Hold, Holdings, Job, Jobs
from xpulse.server.hub import Hub
from xpulse.server.nodes import Latest, Node
from xpulse.sources.vendors import VENDOR_NAMES
from xpulse.store.samples.series import Columns

_STATES = {"card": ("lost", "health_level", "processes"), "host": ("driver_hung",)}
_MOST_WAITING = 100_000
_JOB_OUTLIVES_HOLD_S = 60  # so that what follows a job's death is still put down to it
_SURVEY_EVERY_S = 5
_GRACE_AFTER_START_S = 90  # agents back off while the server is away
_LEAST_FLEET = 16  # cards; on one machine, allocation is nobody's concern


@dataclass
class _Part:
    """Where one node's reports have the metrics of one kind."""

    entities: list[str]
    positions: Rows  # entity by metric; -1 where there is none
    rows: Rows = field(default_factory=lambda: np.empty(0, np.intp))
    states: Numbers = field(default_factory=lambda: np.empty((0, 0)))


@dataclass
class _Plan:
    """Each piece is made anew only when what it comes from has changed."""

    parts: dict[str, _Part] = field(default_factory=dict)
    columns: Columns | None = None
    inventory: Inventory | None = None
    cards: list[tuple[str, str | None]] = field(default_factory=list)
    profiled: frozenset[str] = frozenset()
    holds: list[Hold] | None = None
    name: str = ""
    jobs: dict[str, tuple[list[Job], float]] = field(default_factory=dict)  # by slot, with when they are forgotten
    review_at: float = 0


class Feed:
    def __init__(self, hub: Hub, engine: Engine) -> None:
        self._hub, self._engine, self._jobs = hub, engine, hub.service(Jobs)
        self._waiting: deque[tuple[Node, Latest, Inventory]] = deque(maxlen=_MOST_WAITING)
        self._plans: dict[str, _Plan] = {}
        self._kinds = [kind for kind in engine.boards if kind not in ("node", "fleet")]
        self._started_at = self._surveyed_at = time.monotonic()
        self._theirs = self._others_keys()
        engine.resume(lambda key: key not in self._theirs)

    def hear(self, node: Node) -> None:
        if node.latest:
            self._waiting.append((node, node.latest, node.inventory))

    def evaluate(self) -> None:
        batch: dict[str, tuple[Latest, _Plan]] = {}
        for _ in range(len(self._waiting)):
            node, latest, inventory = self._waiting.popleft()
            if node.key in batch:
                self._take(batch)
                batch = {}
            batch[node.key] = (latest, self._plan(node, latest.columns, inventory))
        self._take(batch)
        if time.monotonic() - self._surveyed_at >= _SURVEY_EVERY_S:
            self._surveyed_at = time.monotonic()
            self._follow_shares()
            self._survey_nodes()
            self._survey_fleet()

    def _follow_shares(self) -> None:
        """A node whose agent is pointed at this server brings its open alerts, and so does becoming the lead."""
        theirs = self._others_keys()
        if taken := self._theirs - theirs:
            self._engine.resume(taken.__contains__)
            self._plans = {key: plan for key, plan in self._plans.items() if key not in taken}
        self._theirs = theirs

    def _others_keys(self) -> set[str]:
        """The fleet's own key is empty."""
        return {node.key for node in self._hub.nodes if not node.is_own} | (set() if self._hub.peers.is_lead else {""})

    def _take(self, batch: dict[str, tuple[Latest, _Plan]]) -> None:
        if not batch:
            return
        values = [latest.values for latest, _ in batch.values()]
        flat, starts = np.concatenate([*values, [np.nan]]), np.cumsum([0, *map(len, values)])[:-1]
        times = np.array([latest.report.time_ms for latest, _ in batch.values()], float)
        for kind in self._kinds:
            parts = [plan.parts[kind] for _, plan in batch.values()]
            counts = [len(part.entities) for part in parts]
            if not any(counts):
                continue
            positions = np.concatenate([part.positions for part in parts])
            table = flat[np.where(positions < 0, -1, positions + starts.repeat(counts)[:, None])]
            signals = dict(zip(self._engine.metrics[kind], table.T, strict=True))
            if kind in _STATES:
                signals.update(zip(_STATES[kind], np.concatenate([part.states for part in parts]).T, strict=True))
            self._engine.take(kind, np.concatenate([part.rows for part in parts]), times.repeat(counts), signals)

    def _plan(self, node: Node, columns: Columns, inventory: Inventory) -> _Plan:
        plan = self._plans.get(node.key) or self._plans.setdefault(node.key, _Plan())
        cards, profiled = plan.cards, plan.profiled
        if is_new_inventory := inventory is not plan.inventory:
            cards, profiled = [(one.slot, one.name) for one in inventory.devices], _profiled(inventory)
        if is_new_layout := columns is not plan.columns or cards != plan.cards or profiled != plan.profiled:
            plan.columns, plan.cards, plan.profiled = columns, cards, profiled
            plan.parts = {kind: self._part(kind, columns, plan) for kind in self._kinds}
        if is_new_inventory or is_new_layout:
            plan.inventory = inventory
            _note_states(plan, inventory)
        holdings = self._jobs.holdings
        holds = holdings.holds.get(node.key)
        if is_new_layout or holds != plan.holds or node.name != plan.name or time.monotonic() >= plan.review_at:
            plan.holds, plan.name = holds, node.name
            self._place(node, plan, holdings)
        return plan

    def _part(self, kind: str, columns: Columns, plan: _Plan) -> _Part:
        at = {key: position for position, key in enumerate(columns.keys)}
        if kind == "card":
            entities = list(dict.fromkeys(slot for slot, _ in plan.cards))
            for slot in plan.profiled:
                at.pop(("utilization_pct", slot), None)
        else:
            own = (entity for name, entity in columns.keys if name in METRICS and METRICS[name].kind == kind)
            entities = [""] if kind == "host" else list(dict.fromkeys(own))
        metrics = self._engine.metrics[kind]
        positions = [at.get((metric, entity), -1) for entity in entities for metric in metrics]
        return _Part(entities, np.array(positions, np.intp).reshape(len(entities), len(metrics)))

    def _place(self, node: Node, plan: _Plan, holdings: Holdings) -> None:
        now = time.monotonic()
        holders: dict[str, list[Job]] = {}
        for hold in plan.holds or ():
            holders.setdefault(hold.slot, []).append(holdings.jobs[hold.job])
        left = {slot: (jobs, min(until, now + _JOB_OUTLIVES_HOLD_S)) for slot, (jobs, until) in plan.jobs.items()}
        plan.jobs = {slot: one for slot, one in left.items() if one[1] > now}
        plan.jobs.update((slot, (jobs, math.inf)) for slot, jobs in holders.items())
        plan.review_at = min((until for _, until in plan.jobs.values()), default=math.inf)
        everyone = list({job.id: job for jobs, _ in plan.jobs.values() for job in jobs}.values())
        of_pid = {str(one.pid): [holdings.jobs[one.job]] for one in holdings.workers.get(node.key, ())}

        def jobs_of(kind: str, entity: str) -> list[Job]:
            return plan.jobs.get(entity, ([], 0))[0] if kind == "card" else of_pid.get(entity.split("@")[0], everyone)

        for kind, part in plan.parts.items():
            board = self._engine.boards[kind]
            board.keep_only(node.key, set(part.entities))
            subjects = (
                subject_of(
                    node,
                    entity,
                    jobs_of(kind, entity),
                    is_held=entity in holders and entity not in plan.profiled,
                )
                for entity in part.entities
            )
            part.rows = np.array([board.place(subject) for subject in subjects], np.intp)

    def _survey_nodes(self) -> None:
        if (board := self._engine.boards.get("node")) is None:
            return
        now, known_s = now_ms(), time.monotonic() - self._started_at
        rows, silences = [], []
        for node in (node for node in self._hub.nodes.own() if node.record.agent):
            row, silent_s = board.rows.get(node.key, {}).get(""), 0.0
            if node.is_silent and node.latest:
                silent_s = time.monotonic() - node.latest.received_at
            elif node.is_silent:
                is_overdue = known_s > max(_GRACE_AFTER_START_S, node.silent_after_s)
                silent_s = (now - node.record.last_seen_ms) / 1000 if is_overdue else math.nan
            if row is None or silent_s != 0:
                row = board.place(subject_of(node, "", self._jobs.holders(node.key)))
            rows.append(row)
            silences.append(silent_s)
        self._engine.take(
            "node", np.array(rows, np.intp), np.full(len(rows), now, float), {"silent_s": np.array(silences)}
        )

    def _survey_fleet(self) -> None:
        if (board := self._engine.boards.get("fleet")) is None or "" in self._theirs:
            return
        if (
            sum(not node.is_silent for node in self._hub.nodes) < 2
            or (rates := self._jobs.rates()).cards < _LEAST_FLEET
        ):
            return
        signals = {
            "allocation_pct": np.array([rates.allocation_pct], float),
            "allocated_utilization_pct": np.array([rates.held_utilization_pct], float),
        }
        self._engine.take("fleet", np.array([board.place(Subject(Spot()))]), np.array([now_ms()], float), signals)


def _profiled(inventory: Inventory) -> frozenset[str]:
    """An Ascend card reads 0% while it is profiled. Where the driver lists no processes, any card may be meant."""
    pids = inventory.facts.get("profiling")
    if not pids or not isinstance(pids, list):
        return frozenset()
    cards = [one for one in inventory.devices if one.vendor == "ascend"]
    return frozenset(one.slot for one in cards if not one.processes or any(p.pid in pids for p in one.processes))


def _note_states(plan: _Plan, inventory: Inventory) -> None:
    if part := plan.parts.get("card"):
        by_slot = {one.slot: _states_of(one) for one in inventory.devices}
        part.states = np.array(list(by_slot.values()), float).reshape(-1, len(_STATES["card"]))
    if part := plan.parts.get("host"):
        vendors = {one.vendor for one in inventory.devices}
        is_hung = any(
            (one.state == "timeout" and one.source in VENDOR_NAMES) or (one.state == "failed" and one.source in vendors)
            for one in inventory.sources
        )
        part.states = np.array([[is_hung]], float)


def _states_of(card: Device) -> tuple[float, float, float]:
    if card.health == "lost":
        return 1, math.nan, math.nan
    if card.health == "unknown" and "utilization_pct" in card.missing and "temperature_c" in card.missing:
        return math.nan, math.nan, math.nan  # the driver did not answer, which says nothing of the card
    return 0, HEALTH_LEVELS.get(card.health, math.nan), len(card.processes)
