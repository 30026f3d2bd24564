"""Tries the rules on a recording."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from xpulse.alerts.alert import Alert, Spot, Subject
from xpulse.alerts.board import Numbers, Rows
from xpulse.alerts.book import Book
from xpulse.alerts.engine import HEALTH_LEVELS, Engine
from xpulse.alerts.telling import GATHER_MS, Notice, take_notices
from xpulse.formats.readings_csv import CsvReadings, Reading
from xpulse.model.errors import XpulseError
from xpulse.model.metrics import METRICS
from xpulse.settings.alert_rules import rules_of
from xpulse.settings.alerts import AlertSettings

MAX_READINGS = 10_000_000
MAX_SUBJECTS = 100_000
_HELD_FROM_PCT = 20
_LOST_AFTER_ROUNDS, _LOST_AFTER_MS = 3, 5000
_LEAST_GAP_MS = 90_000
_TIDY_EVERY_MS = 10_000
_ONE_JOB = "\0"  # a recording that names no job is taken to be of one


@dataclass(frozen=True)
class Outcome:
    card_hours: float
    alerts: list[Alert]
    notices: list[Notice]
    unmatched: list[str]  # rules whose nodes, models or jobs are not in the recording


@dataclass
class _Track:
    """The readings of one kind, as columns."""

    names: list[str]
    subjects: dict[Subject, int] = field(default_factory=dict)
    who: "array[int]" = field(default_factory=lambda: array("i"))
    times: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))


def told_apart(recordings: Sequence[CsvReadings]) -> list[Iterable[Reading]]:
    """Of several files, one that names no node stands for a node of its own."""

    def named(recording: CsvReadings) -> Iterator[Reading]:
        return (one if one.node else replace(one, node=recording.path) for one in recording)

    return [*recordings] if len(recordings) == 1 else [*map(named, recordings)]


def replay(readings: Iterable[Reading], settings: AlertSettings) -> Outcome:
    now = [0]
    book = Book(rules_of(replace(settings, enabled=True)), lambda: now[0])
    engine = Engine(book)
    tracks = _gather(readings, engine)
    players = [_Player(kind, track, engine) for kind, track in tracks.items() if track.times]
    rounds = sorted((one for player in players for one in player.rounds()), key=lambda one: one[0])
    alerts: dict[str, Alert] = {}
    notices: list[Notice] = []
    tidied_ms = 0

    def pass_time(time_ms: int) -> None:
        now[0] = time_ms
        notices.extend(take_notices(book, settings))
        alerts.update(book.take_unsaved())

    for time_ms, player, first, end in rounds:
        if time_ms - now[0] > GATHER_MS:
            pass_time(now[0] + GATHER_MS)
        now[0] = time_ms
        if time_ms - tidied_ms >= _TIDY_EVERY_MS:
            tidied_ms = time_ms
            book.tidy()
        player.play(first, end)
        pass_time(time_ms)
    pass_time(now[0] + GATHER_MS)
    hours = sum(player.hours() for player in players if player.kind == "card")
    found = (replace(one, job=None) if one.job == _ONE_JOB else one for one in alerts.values())
    subjects = [subject for track in tracks.values() for subject in track.subjects]
    unmatched = [
        name
        for name in settings.rules
        if (rule := book.rules.get(name)) and not any(one.is_under(rule) for one in subjects)
    ]
    return Outcome(hours, sorted(found, key=lambda one: (one.start_ms, one.rule)), notices, unmatched)


def _gather(readings: Iterable[Reading], engine: Engine) -> dict[str, _Track]:
    """All of it first, since a file may list one node or card after another."""
    tracks = {kind: _Track(list(names)) for kind, names in {"card": [], **engine.metrics}.items()}
    tracks["card"].names += ["lost", "health_level"]
    known: dict[tuple[object, ...], int] = {}
    too_long = XpulseError("alerts.replay.too_long", rows=MAX_READINGS, cards=MAX_SUBJECTS)
    for count, reading in enumerate(readings):
        if count >= MAX_READINGS:
            raise too_long
        values, labels = reading.metrics, reading.labels
        kinds: set[str] = {METRICS[name].kind for name in values}
        if reading.device is not None and (health := labels.get("health", "").lower()):
            kinds.add("card")
            values = {**values, "lost": float(health == "lost"), "health_level": HEALTH_LEVELS.get(health, np.nan)}
        elif "card" in kinds:
            values = {**values, "lost": 0.0}
        for kind in kinds & tracks.keys():
            track, device = tracks[kind], reading.device if kind == "card" else None
            entity = device or ("" if kind == "host" else reading.entity)
            key = (kind, reading.node, entity, model := labels.get("name"), job := labels.get("job"))
            if key not in known:
                spot = Spot(reading.node or "", reading.node, entity, device)
                subject = Subject(spot, model, job, (job,) if job else (), is_held=bool(job))
                known[key] = track.subjects.setdefault(subject, len(track.subjects))
                if len(track.subjects) > MAX_SUBJECTS:
                    raise too_long
            track.who.append(known[key])
            track.times.append(reading.time_ms)
            track.values.extend([values.get(name, np.nan) for name in track.names])
    return tracks


class _Player:
    """Feeds one track to the engine in rounds, in each of which nothing is read twice."""

    def __init__(self, kind: str, track: _Track, engine: Engine) -> None:
        self.kind, self._engine = kind, engine
        self._subjects = list(track.subjects)
        order = np.argsort(np.frombuffer(track.times), kind="stable")
        self._times, self._who = np.frombuffer(track.times)[order], np.frombuffer(track.who, np.intc)[order]
        table = np.frombuffer(track.values).reshape(len(order), len(track.names))
        self._signals = {
            name: table[order, at] for at, name in enumerate(track.names) if not np.isnan(table[:, at]).all()
        }
        spots = {spot: at for at, spot in enumerate(dict.fromkeys(one.spot for one in self._subjects))}
        self._spots: Rows = np.array([spots[one.spot] for one in self._subjects], np.intp)[self._who]
        nodes = {node: at for at, node in enumerate(dict.fromkeys(spot.node for spot in spots))}
        self._node_of = np.array([nodes[spot.node] for spot in spots], np.intp)
        self._row_of, self._placed = np.zeros(len(spots), np.intp), np.full(len(spots), -1)
        self._seen_ms, self._missed = np.full(len(spots), np.nan), np.zeros(len(spots), np.int64)
        self._node_ms = np.full(len(nodes), np.nan)
        if kind == "card" and not any(one.job for one in self._subjects):
            self._subjects = [replace(one, job=_ONE_JOB) for one in self._subjects]
            self._hold_once_busy()

    def rounds(self) -> Iterator[tuple[int, "_Player", int, int]]:
        first, seen = 0, set[int]()
        for at, spot in enumerate(self._spots.tolist() if self.kind in self._engine.boards else ()):
            if spot in seen or self._times[at] - self._times[first] > _LEAST_GAP_MS:
                yield int(self._times[at - 1]), self, first, at
                first, seen = at, set()
            seen.add(spot)
        if seen:
            yield int(self._times[-1]), self, first, len(self._times)

    def play(self, first: int, end: int) -> None:
        spots, who, times = self._spots[first:end], self._who[first:end], self._times[first:end]
        for at in (self._placed[spots] != who).nonzero()[0]:
            self._row_of[spots[at]] = self._engine.boards[self.kind].place(self._subjects[who[at]])
            self._placed[spots[at]] = who[at]
        signals = {name: values[first:end] for name, values in self._signals.items()}
        self._engine.take(self.kind, self._row_of[spots], times, signals)
        if self.kind == "card":
            self._miss_cards(spots, times)

    def hours(self) -> float:
        """Without the gaps."""
        order = np.argsort(self._spots, kind="stable")
        total_ms = 0.0
        for times in np.split(self._times[order], np.flatnonzero(np.diff(self._spots[order])) + 1):
            if (gaps := np.diff(times)).size:
                total_ms += gaps[gaps <= max(_LEAST_GAP_MS, 4 * float(np.median(gaps)))].sum()
        return total_ms / 3_600_000

    def _hold_once_busy(self) -> None:
        if (load := self._signals.get("utilization_pct")) is not None:
            busy_from = np.full(len(self._row_of), len(load))
            busy: NDArray[np.intp] = np.flatnonzero(load >= _HELD_FROM_PCT)
            np.minimum.at(busy_from, self._spots[busy], busy)
            self._who = self._who + len(self._subjects) * (np.arange(len(load)) >= busy_from[self._spots])
            self._subjects += [replace(one, is_held=True) for one in self._subjects]

    def _miss_cards(self, spots: Rows, times: Numbers) -> None:
        """A card is lost when its node's other cards go on without it. After a gap, the node starts afresh."""
        before_ms = self._node_ms.copy()
        self._node_ms[self._node_of[spots]] = times
        pauses = (self._node_ms - before_ms)[self._node_of]
        self._seen_ms[pauses > _LEAST_GAP_MS] = np.nan
        self._missed += pauses > 0
        self._seen_ms[spots], self._missed[spots] = times, 0
        now_ms = self._node_ms[self._node_of]
        is_lost = (pauses > 0) & (self._missed >= _LOST_AFTER_ROUNDS) & (now_ms - self._seen_ms >= _LOST_AFTER_MS)
        if is_lost.any():
            self._engine.take("card", self._row_of[is_lost], now_ms[is_lost], {"lost": np.ones(is_lost.sum())})
