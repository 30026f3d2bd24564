"""What happened to the job, worked out once for every cause: when it slowed, when it stopped, and what it printed."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cached_property

import numpy as np

from xpulse.diagnosis.errors import Error, errors_in
from xpulse.diagnosis.evidence import Card, Event, Evidence, Log, Node, Series
from xpulse.diagnosis.load import Load, load_of
from xpulse.diagnosis.slowdowns import SKEW_MS, Slowdown, Steps, slowdowns_of, steps_of
from xpulse.diagnosis.verdict import Depth
from xpulse.model.catalogue import Message, message
from xpulse.model.fault_codes import ascend_fault
from xpulse.model.findings import Place
from xpulse.training.merge import Part, merge
from xpulse.training.report import Report, judge
from xpulse.training.run import Run

_QUIET_MS = 90_000
_UNFLUSHED_READINGS = 150  # a killed process loses the last block of its buffered output


@dataclass(frozen=True)
class Stop:
    """The job's last work. `stalled_ms` is how long its cards then held their memory and did nothing."""

    time_ms: int
    slack_ms: int
    stalled_ms: int = 0
    is_vague: bool = False  # nothing dates it, so it spans all the evidence

    def fit(self, time_ms: int | None) -> float:
        """1 for the same moment, 0 for one too far apart to be its cause."""
        apart = abs(time_ms - self.time_ms) if time_ms is not None else self.slack_ms + 1
        return 0 if apart > self.slack_ms else 0.3 if self.is_vague else 1 - 0.5 * apart / self.slack_ms

    def around(self, series: Series) -> Series:
        return series.between(self.time_ms - self.slack_ms, self.time_ms + self.slack_ms)


class Case:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.nodes = list(evidence.nodes.values())
        self.cards = evidence.cards
        self.zone: tzinfo = evidence.zone or datetime.now(timezone.utc).astimezone().tzinfo or timezone.utc

    @cached_property
    def run(self) -> Run:
        """The job's logs as one."""
        return merge([Part(log.run, 0) for log in self.evidence.logs], [])

    @cached_property
    def logs(self) -> list[Log]:
        """Without those of other launches."""
        return [log for log in self.evidence.logs if not set(log.run.files) & set(self.run.left_out)]

    @cached_property
    def report(self) -> Report:
        """What `xpulse log` would say of the job's curves and its first error."""
        return judge(replace(self.run, crashes=self.error.log.run.crashes if self.error else ()))

    @cached_property
    def load(self) -> Load:
        return load_of(self.cards)

    @cached_property
    def steps(self) -> Steps:
        steps = steps_of(self.run)
        return replace(steps, timed=Series()) if self.are_clocks_apart else steps

    @cached_property
    def are_clocks_apart(self) -> bool:
        """The log's times miss the readings altogether, as when it is in another zone."""
        logged, read = steps_of(self.run).timed.times, self.load.effort.times
        return bool(len(logged) and len(read) and (logged[0] > read[-1] + SKEW_MS or logged[-1] < read[0] - SKEW_MS))

    @cached_property
    def slowdowns(self) -> list[Slowdown]:
        return slowdowns_of(self.steps, self.load, self._anchor_ms)

    @cached_property
    def errors(self) -> list[Error]:
        """One for each log that has any, the most telling first. None if the job outlived them."""
        found = [error for error in errors_in(self.logs) if not self._outlived(error)]
        is_believed = any(
            len(error.log.run.training) or any(crash.final for crash in error.log.run.crashes) for error in found
        )
        is_shared = len({error.log.node for error in found}) > 1
        return found if is_believed or is_shared or not self.runs_to_the_end else []

    @property
    def error(self) -> Error | None:
        return next(iter(self.errors), None)

    @cached_property
    def last_work(self) -> Stop | None:
        """Whether the job stopped then, or only the evidence ends."""
        return self._halt or self._last_sign_of_work()

    @cached_property
    def stop(self) -> Stop | None:
        """When it stopped short of its end."""
        if self.error:
            return self.last_work
        return None if self.run.finished or not self.evidence.is_training else self._halt or self._silence()

    @property
    def is_stop_explained(self) -> bool:
        """By the job's own error, or by whoever ended it while it still ran. A link or a mount then did not stop it."""
        if self.error is None:
            return False
        is_ended = self.error.crash.cause in ("cancelled", "time-limit")
        return self.error.depth == Depth.CAUSE or (is_ended and not (self.stop and self.stop.stalled_ms >= _QUIET_MS))

    @property
    def has_failed(self) -> bool:
        """It printed an error, or hung. Cards that merely fall idle may have finished their work."""
        return bool(self.error or (self.stop and self.stop.stalled_ms >= _QUIET_MS))

    def events(self, topics: Collection[str] | None = None) -> Iterator[tuple[Node, Event]]:
        """From kernel logs and the cards' own fault codes, each placed on its card where that can be told."""
        return ((node, event) for node, event in self._events if topics is None or event.fault.topic in topics)

    def stopping_events(self, topics: Collection[str]) -> list[tuple[Event, float]]:
        """Those at the job's stop with their fit, the closest first. An undated one counts a little, if it is last."""
        found = []
        for node, event in self.events(topics):
            fit = self.stop.fit(event.time_ms) if self.stop else 0
            if event.time_ms is None and self.has_failed and event.fault.meaning.severity != "info":
                last_line = max(other.place.line or 0 for other in node.events)
                fit = 0.2 if last_line - (event.place.line or 0) < 30 else 0
            if fit:
                found.append((event, fit))
        return sorted(found, key=lambda pair: -pair[1])

    def device_of(self, node: str | None, rank: int | None, *, by_order: bool = False) -> str | None:
        """Launchers number a node's ranks in the order of its cards. `by_order` is for a number that is no rank."""
        workers = (one for one in self.evidence.workers if rank is not None and one.rank == rank and not by_order)
        if known := next((one.device for one in workers if one.device), None):
            return known
        devices = self._devices_on(node)
        return devices[rank % len(devices)] if devices and rank is not None else None

    def ranks_at(self, place: Place) -> tuple[int, ...]:
        if place.rank is not None:
            return (place.rank,)
        there = [one for one in self.evidence.workers if place.node and one.node == place.node]
        return tuple(sorted(one.rank for one in there if one.rank is not None and place.device in (None, one.device)))

    def worker_series(self, metric: str) -> Iterator[tuple[Node, Series]]:
        """A node's readings may be of other jobs' workers too, which are left out where this job's are known."""
        for node in self.nodes:
            own = [one for one in self.evidence.workers if one.node == node.name and one.pid]
            pids = {str(one.pid) for one in own}
            stored = (table for name, table in node.entities.items() if not own or name.partition("@")[0] in pids)
            tables = [one.metrics for one in own if metric in one.metrics] or stored
            yield from ((node, table[metric]) for table in tables if table[metric])

    def card_at(self, place: Place) -> Card | None:
        node = self.evidence.nodes.get(place.node or "")
        return node.cards.get(place.device or "") if node else None

    def clock(self, time_ms: int | None) -> str | None:
        return None if time_ms is None else f"{datetime.fromtimestamp(time_ms / 1000, self.zone):%H:%M:%S}"

    def offset_at(self, time_ms: int | None) -> timedelta:
        return datetime.fromtimestamp((time_ms or 0) / 1000, self.zone).utcoffset() or timedelta()

    def where(self, place: Place) -> Message:
        kind = "card" if place.device and place.node else "node" if place.node else "job"
        return message(f"why.where.{kind}", node=place.node, device=place.device)

    def _devices_on(self, node: str | None) -> list[str]:
        by_node: dict[str, list[str]] = {}
        for card in self.load.cards:
            by_node.setdefault(card.node, []).append(card.device)
        devices = by_node.get(node or "") or max(by_node.values(), key=len, default=[])
        return sorted(devices, key=lambda device: (len(device), device))

    @cached_property
    def _events(self) -> list[tuple[Node, Event]]:
        found = []
        for node in self.nodes:
            for event in node.events:
                # A node whose readings are missing is most likely built like its peers.
                layouts = [node] if any(card.bus_id for card in node.cards.values()) else self.nodes[:16]
                named = (one.device_at(event.fault.bus_id) for one in layouts)
                device = event.fault.device or event.place.device or next(filter(None, named), None)
                found.append((node, replace(event, place=replace(event.place, node=node.name, device=device))))
            found += [(node, event) for card in node.cards.values() for event in _coded_faults(card)]
        return found

    @cached_property
    def _halt(self) -> Stop | None:
        """The pause of the cards that no step followed."""
        load, timed = self.load, self.steps.timed
        pauses = load.pauses() if len(load.working) else []
        slack = SKEW_MS + 2 * load.tick_ms + min(2 * self.steps.gap_ms, SKEW_MS)
        longest, has_crashed = 0, any(log.run.crashes for log in self.logs)
        for start, end in pauses:
            is_final = end == load.effort.times[-1] and load.working.times[-1] == start
            is_last_logged = len(timed) and -slack <= start - timed.times[-1] <= self._unflushed_ms
            is_outlived = len(timed) and timed.times[-1] > start + slack
            is_replaced = is_last_logged and has_crashed  # another job has taken the cards since
            if (is_final or is_replaced) and not is_outlived and end - start >= max(_QUIET_MS, 1.5 * longest):
                held = load.held.between(start, end)
                return Stop(start, slack, int((held.values > 0.5).sum()) * load.tick_ms)
            longest = max(longest, end - start)
        return None

    @property
    def _unflushed_ms(self) -> int:
        return SKEW_MS + min(_UNFLUSHED_READINGS * self.steps.gap_ms, 600_000 + self.steps.gap_ms)

    def _last_sign_of_work(self) -> Stop | None:
        timed, working = self.steps.timed, self.load.working
        slack = SKEW_MS + 2 * max(self.steps.gap_ms, self.load.tick_ms)
        last = [int(series.times[-1]) for series in (timed, working) if len(series)]
        if len(last) == 2 and self.error and last[1] - last[0] > self._unflushed_ms:
            return Stop(last[0], slack)
        if last:
            return Stop(max(last), slack)
        dated = [event.time_ms for _, event in self._events if event.time_ms]
        near = self._host_span[1] if self._host_span else max(dated, default=None)
        ends = [time - (one.waited_ms or 0) for one in self.errors if (time := one.time_ms(self.zone, near))]
        if ends:
            return Stop(min(ends), slack)
        start, end = self._host_span or (0, 0)
        return Stop((start + end) // 2, (end - start) // 2 + 1, is_vague=True) if end else None

    def _silence(self) -> Stop | None:
        """Where no card was read: the log fell silent while the hosts' readings went on, or a host freed its memory."""
        timed, slack = self.steps.timed, SKEW_MS + 2 * self.steps.gap_ms
        if len(self.load.effort) or not self._host_span:
            return None
        if len(timed) > 1:
            is_silent = self._host_span[1] - timed.times[-1] > 2 * SKEW_MS + max(
                _QUIET_MS, 2 * np.diff(timed.times).max()
            )
            return Stop(int(timed.times[-1]), slack) if is_silent else None
        memories = (node.host["host_memory_used_mib"] for node in self.nodes)
        freed = [
            one.times[one.values > one.highest() / 2] for one in memories if one and one.values[-1] < one.highest() / 4
        ]
        return Stop(min(int(times[-1]) for times in freed), slack) if freed else None

    @cached_property
    def _host_span(self) -> tuple[int, int] | None:
        clocks = [series.times for node in self.nodes for series in node.host.values() if series]
        return (min(int(one[0]) for one in clocks), max(int(one[-1]) for one in clocks)) if clocks else None

    @property
    def _anchor_ms(self) -> int | None:
        """When the last step of a log with no clock most likely ended."""
        if len(self.load.working):
            return int(self.load.working.times[-1])
        return self._host_span[1] if self._host_span and not (self.error or self.run.finished or self.stop) else None

    def _outlived(self, error: Error) -> bool:
        if self.run.finished and not error.log.run.finished and not error.crash.final:
            return True
        if self.run.finished and error.log.run.finished:
            return judge(error.log.run).verdict != "failed"
        timed = self.steps.timed
        time_ms = error.time_ms(self.zone, int(timed.times[-1])) if len(timed) else None
        return time_ms is not None and len(timed.between(time_ms + 2 * SKEW_MS, timed.times[-1])) >= 3

    @cached_property
    def runs_to_the_end(self) -> bool:
        """Steps and readings agree that it was still at work when the evidence ends."""
        timed, read = self.steps.timed, self.load.effort
        if not len(timed) or not len(read) or self._halt:
            return False
        return bool(read.times[-1] - timed.times[-1] < SKEW_MS + 3 * self.steps.gap_ms)


def _coded_faults(card: Card) -> Iterator[Event]:
    """A code that the first reading already shows is of unknown age, and is dated to that reading."""
    known: set[str] = set()
    for state in card.states:
        codes = set((state.fault_code or "").replace(",", " ").replace(";", " ").split())
        for code in sorted(codes - known):
            digits = code.lower().removeprefix("0x")
            if len(digits) == 8 and not digits.strip("0123456789abcdef") and int(digits, 16):
                yield Event(state.time_ms, ascend_fault(int(digits, 16), card.device), card.place)
        known = codes
