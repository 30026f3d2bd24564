"""Feeds the comparison under equal load from the store, once in each five-minute window."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from xpulse.diagnosis import equal_load
from xpulse.diagnosis.equal_load import Card, Comparison
from xpulse.model.clock import now_ms
from xpulse.model.findings import Finding
from xpulse.server.card_states import FAULTY, States
from xpulse.server.card_table import Cards, CardTable
from xpulse.server.features.fleet.attention import node_link
from xpulse.server.hub import Hub
from xpulse.store.samples.series import Values

WINDOW_MS, HOUR_MS = 300_000, 3_600_000
_WINDOWS = 3
_PAST_HOURS, _RECENT_HOURS = 14 * 24, 6  # the recent hours may already be part of the trouble
_PAST_LASTS_S = 6 * 3600
_REST_S_PER_NODE = 0.25  # while nodes are joining, a small fleet is compared again at once
_NODES_AT_ONCE = 100
_MOST_LISTED = 40


class Warmth:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._cards = hub.service(CardTable)
        self._subject: tuple[int, int] | None = None
        self._compared_at = time.monotonic()
        self._past: tuple[float, dict[tuple[str, str], int], Values, Values] | None = None
        self._excess: tuple[dict[tuple[str, str], int], Values] = ({}, np.empty(0))
        self.findings: list[Finding] = []
        self.summary: dict[str, Any] | None = None

    def verdicts(self, cards: Cards, states: States) -> Iterator[tuple[Finding, str | None]]:
        """Of a card that has since become faulty or silent, that is the news."""
        if not self.findings:
            return
        owners, rows = cards.by_card(range(len(cards.nodes))).tolist(), np.flatnonzero(states >= FAULTY).tolist()
        told = {(cards.nodes[owners[row]].name, cards.devices[row].label) for row in rows}
        for finding in self.findings:
            if (finding.place.node, finding.place.device) not in told:
                yield finding, node_link(finding.params["node"], finding.place.device)

    def excess_of(self, cards: Cards) -> Values:
        return _aligned(*self._excess, cards)

    def compare_if_due(self) -> None:
        # A little late, so that the window's last reports are in.
        end_ms, nodes = (now_ms() - 15_000) // WINDOW_MS * WINDOW_MS, list(self._hub.nodes)
        subject = (end_ms, sum(not node.is_silent for node in nodes))
        if subject != self._subject and time.monotonic() - self._compared_at > _REST_S_PER_NODE * len(nodes):
            self._compared_at = time.monotonic()
            self._compare(self._cards.now(), end_ms)
            self._subject = subject

    def _compare(self, cards: Cards, end_ms: int) -> None:
        if len(cards.rows) != len(cards.devices):  # a node has named one slot twice
            return
        metrics = ("utilization_pct", "power_w", "temperature_c")
        power_w, degrees = equal_load.steady(*(self._read(cards, one, end_ms, _WINDOWS, WINDOW_MS) for one in metrics))
        owners = cards.by_card(range(len(cards.nodes))).tolist()
        subjects = [
            Card(cards.nodes[owner].name, device.label, (device.name, cards.counts[owner]))
            for owner, device in zip(owners, cards.devices, strict=True)
        ]
        peers = equal_load.against_peers(subjects, power_w, degrees)
        past = equal_load.against_past(subjects, power_w, degrees, *self._past_of(cards, end_ms, power_w))
        self.findings = equal_load.warm_findings(subjects, power_w, degrees, peers, past)
        self._excess = (cards.rows, peers.above_c)
        self.summary = {"until": end_ms, **_summary(subjects, power_w, degrees, peers, past)}

    def _past_of(self, cards: Cards, end_ms: int, power_w: Values) -> tuple[Values, Values]:
        if np.isnan(power_w).all():
            return np.empty((len(power_w), 0)), np.empty((len(power_w), 0))
        past = self._past
        is_grown = past is not None and len(cards.rows) > 1.1 * len(past[1])
        if past is None or is_grown or time.monotonic() - past[0] > _PAST_LASTS_S:
            until_ms = (end_ms // HOUR_MS - _RECENT_HOURS) * HOUR_MS
            watts, degrees = (
                self._read(cards, m, until_ms, _PAST_HOURS, HOUR_MS) for m in ("power_w", "temperature_c")
            )
            has_any = ~np.isnan(watts).all(axis=0)
            past = self._past = (time.monotonic(), cards.rows, watts[:, has_any], degrees[:, has_any])
        watts = _aligned(past[1], past[2], cards)
        for node in cards.nodes:  # a swapped card has no past in this slot
            for slot, tenures in node.tenures.items():
                is_new = (
                    len(tenures) > 1 and tenures[-1].since_ms > end_ms - _PAST_LASTS_S * 1000 - _RECENT_HOURS * HOUR_MS
                )
                if is_new and (row := cards.rows.get((node.key, slot))) is not None:
                    watts[row] = np.nan
        return watts, _aligned(past[1], past[3], cards)

    def _read(self, cards: Cards, metric: str, end_ms: int, steps: int, step_ms: int) -> Values:
        """A row for each card, with nothing from before it was put in its slot."""
        means, start_ms = np.full((len(cards.devices), steps), np.nan), end_ms - steps * step_ms
        for first in range(0, len(cards.nodes), _NODES_AT_ONCE):
            nodes = {node.key: node for node in cards.nodes[first : first + _NODES_AT_ONCE]}
            grid = self._hub.samples.read_grid(list(nodes), metric, start_ms, end_ms, step_ms)
            for (key, slot), values in zip(grid.keys, grid.means, strict=True):
                if (row := cards.rows.get((key, slot))) is not None:
                    tenures = nodes[key].tenures.get(slot, [])
                    skipped = max(0, -((start_ms - tenures[-1].since_ms) // step_ms)) if len(tenures) > 1 else 0
                    means[row, skipped : len(values)] = values[skipped:steps]
        return means


def _aligned(rows: dict[tuple[str, str], int], values: Values, cards: Cards) -> Values:
    """A copy of `values`, which was made for `rows`, in the order of today's cards."""
    if rows is cards.rows:
        return values.copy()
    padded: Values = np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])
    positions = np.full(len(cards.devices), -1)
    positions[list(cards.rows.values())] = [rows.get(key, -1) for key in cards.rows]
    return padded.take(positions, axis=0)


def _summary(
    cards: list[Card], power_w: Values, degrees: Values, peers: Comparison, past: Comparison
) -> dict[str, Any]:
    worst = np.fmax(peers.above_c, past.above_c)
    compared = np.flatnonzero(~np.isnan(worst))
    is_warm = (peers.own_c >= peers.limit_c) | (past.own_c >= past.limit_c)
    listed = compared[np.lexsort((-worst[compared], ~is_warm[compared]))[:_MOST_LISTED]]
    return {
        "loaded": int(np.count_nonzero(~np.isnan(power_w))),
        "compared": len(compared),
        "cards": [
            {
                "node": cards[row].node,
                "device": cards[row].device,
                "power_w": float(power_w[row]),
                "temperature_c": float(degrees[row]),
                "peers_c": float(peers.above_c[row]),
                "node_c": float(peers.node_c[row]),
                "past_c": float(past.above_c[row]),
                "is_warm": bool(is_warm[row]),
            }
            for row in listed.tolist()
        ],
    }
