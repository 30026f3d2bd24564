"""A recording's columns, and how they become the evidence's series."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np

from xpulse.diagnosis.evidence import Evidence, Metrics, Series, State, Times, Values
from xpulse.model.catalogue import Message
from xpulse.model.errors import XpulseError
from xpulse.model.metrics import METRICS

MAX_TRACKS = 100_000
Key = tuple[str | None, str | None, str]  # node, device, entity
Spend = Callable[[int], None]  # is told of each batch of readings, and may refuse it


@dataclass
class Track:
    """One card's, host's or entity's readings, in pieces."""

    pieces: dict[str, list[tuple[Times, Values]]] = field(default_factory=dict)
    states: list[State] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)

    def note(self, time_ms: int, health: str | None, code: str | None) -> None:
        last = self.states[-1] if self.states else State(0, None)
        if (health, code) != (last.health, last.fault_code):
            self.states.append(State(time_ms, health, code))


@dataclass
class Recording:
    tracks: dict[Key, Track] = field(default_factory=dict)
    zone: tzinfo | None = None
    warnings: list[Message] = field(default_factory=list)

    def track(self, key: Key) -> Track:
        if key not in self.tracks:
            refuse_past_tracks(len(self.tracks) + 1)
            self.tracks[key] = Track()
        return self.tracks[key]


def refuse_past_tracks(count: int) -> None:
    if count > MAX_TRACKS:
        raise XpulseError("why.error.too_many_tracks", limit=MAX_TRACKS)


def add_tracks(evidence: Evidence, recording: Recording, unnamed: str) -> None:
    """Rows that name no node are those of `unnamed`."""
    for (name, device, entity), track in recording.tracks.items():
        node = evidence.node(name or unnamed)
        if device is not None:
            card = node.card(device)
            card.states = sorted(card.states + track.states, key=lambda state: state.time_ms)
            card.bus_id, card.name = track.labels.get("bus_id", card.bus_id), track.labels.get("name", card.name)
        for metric in list(track.pieces):
            if device is not None and METRICS[metric].kind == "card":
                _extend(node.cards[device].metrics, metric, track)
            elif entity and METRICS[metric].kind != "card":
                _extend(node.entities.setdefault(entity, Metrics()), metric, track)
            elif METRICS[metric].kind == "host":
                _extend(node.host, metric, track)


def _extend(metrics: Metrics, name: str, track: Track) -> None:
    pieces = track.pieces.pop(name) + ([(metrics[name].times, metrics[name].values)] if name in metrics else [])
    times, values = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
    if series := Series.of(times, values):
        metrics[name] = series
