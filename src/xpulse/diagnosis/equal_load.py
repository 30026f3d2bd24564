"""Finds the card that runs hotter than it should at its power: than the same slot elsewhere, or than its own past.

Cards of one node are never compared with each other. In real servers the rear slots run up to 12 °C above the front.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xpulse.model.findings import Finding, Place

Values = NDArray[np.float64]
Rows = NDArray[np.intp]

LEAST_EXCESS_C = 4.5  # what rounds to 5
LEAST_REFERENCES = 3
LOADED_PCT = 50
_LONE_EXCESS_C = 8  # with no neighbour to show it, a warmer room looks like a warmer card
POWER_BAND = 0.15
INLET_C = 25  # assumed; within the power band, 5 °C of error here moves a result by under 1 °C
_NEAREST = 24  # peers on each side, by power
_LEAST_NEIGHBOURS = 3


@dataclass(frozen=True)
class Card:
    """`chassis` is whatever must be equal for slots to match, such as the model and the number of cards."""

    node: str
    device: str
    chassis: Hashable


@dataclass(frozen=True)
class Comparison:
    """In the cards' order, and NaN where a card could not be compared."""

    above_c: Values  # its temperature, less its references' at the same power
    node_c: Values  # the part of that which its whole node shares; NaN with too few cards to tell
    limit_c: Values  # what `own_c` must reach, given how much such cards differ anyway
    references: Rows

    @property
    def own_c(self) -> Values:
        return self.above_c - np.nan_to_num(self.node_c)


def steady(load_pct: Values, power_w: Values, temperature_c: Values) -> tuple[Values, Values]:
    """Power and temperature of the cards that were evenly loaded throughout. Each argument has a column per stretch.

    The first stretch only lets a card warm up.
    """
    watts = power_w[:, 1:].mean(axis=1)
    is_even = (np.abs(power_w - watts[:, None]) <= POWER_BAND * watts[:, None]).all(axis=1)
    degrees = temperature_c[:, 1:].mean(axis=1)
    is_steady = is_even & (load_pct >= LOADED_PCT).all(axis=1) & (watts > 0) & ~np.isnan(degrees)
    return np.where(is_steady, watts, np.nan), np.where(is_steady, degrees, np.nan)


def against_peers(cards: Sequence[Card], power_w: Values, temperature_c: Values) -> Comparison:
    above_c, references = np.full(len(cards), np.nan), np.zeros(len(cards), np.intp)
    offsets = np.delete(np.arange(-_NEAREST, _NEAREST + 1), _NEAREST)
    for rows in _grouped([(card.chassis, card.device) for card in cards], ~np.isnan(power_w + temperature_c)):
        rows = rows[np.argsort(power_w[rows])]
        near = np.arange(len(rows))[:, None] + offsets
        peers = rows[near.clip(0, len(rows) - 1)]
        peer_w = np.where((near >= 0) & (near < len(rows)), power_w[peers], np.nan)
        above_c[rows], references[rows] = _above(power_w[rows], temperature_c[rows], peer_w, temperature_c[peers])
    return _compared(cards, above_c, references)


def against_past(
    cards: Sequence[Card], power_w: Values, temperature_c: Values, past_w: Values, past_c: Values
) -> Comparison:
    """The past has a row for each card and a column for each hour."""
    return _compared(cards, *_above(power_w, temperature_c, past_w, past_c))


def warm_findings(
    cards: Sequence[Card], power_w: Values, temperature_c: Values, peers: Comparison, past: Comparison
) -> list[Finding]:
    """The warmest first. A card's own past is the surer witness, so it is the one quoted."""
    found: dict[int, Finding] = {}
    for name, comparison in (("warmer_than_peers", peers), ("warmer_than_before", past)):
        own_c = comparison.own_c
        for row in np.flatnonzero(own_c >= comparison.limit_c).tolist():
            card = cards[row]
            params = {
                "node": card.node,
                "device": card.device,
                "excess_c": float(own_c[row]),
                "temperature_c": float(temperature_c[row]),
                "expected_c": float(temperature_c[row] - own_c[row]),
                "power_w": float(power_w[row]),
                "references": int(comparison.references[row]),
            }
            found[row] = Finding("fleet", name, "warning", params, Place(card.node, card.device))
    return sorted([*found.values(), *_warm_nodes(cards, peers)], key=lambda finding: -finding.params["excess_c"])


def _warm_nodes(cards: Sequence[Card], peers: Comparison) -> list[Finding]:
    findings = []
    for rows in _grouped([card.chassis for card in cards], ~np.isnan(peers.node_c)):
        by_node = {cards[row].node: float(peers.node_c[row]) for row in rows.tolist()}
        limit_c = _limit(np.array(list(by_node.values())))
        findings += [
            Finding("fleet", "warm_node", "warning", {"node": node, "excess_c": excess_c}, Place(node))
            for node, excess_c in by_node.items()
            if excess_c >= limit_c
        ]
    return findings


def _above(power_w: Values, temperature_c: Values, other_w: Values, other_c: Values) -> tuple[Values, Rows]:
    """A card's rise over the inlet is in proportion to its power, which carries each reference to the card's own."""
    watts = power_w[:, None]
    equal_w = np.where((np.abs(other_w - watts) <= POWER_BAND * watts) & (other_w > 0), other_w, np.nan)
    expected = np.sort(INLET_C + (other_c - INLET_C) * watts / equal_w, axis=1)  # NaN goes last
    counts = np.count_nonzero(~np.isnan(expected), axis=1)
    above_c, rows = np.full(len(counts), np.nan), np.flatnonzero(counts >= LEAST_REFERENCES)
    medians = (expected[rows, (counts[rows] - 1) // 2] + expected[rows, counts[rows] // 2]) / 2
    above_c[rows] = temperature_c[rows] - medians
    return above_c, counts


def _compared(cards: Sequence[Card], above_c: Values, references: Rows) -> Comparison:
    is_known, node_c, limit_c = ~np.isnan(above_c), np.full(len(cards), np.nan), np.full(len(cards), np.nan)
    for rows in _grouped([card.node for card in cards], is_known):
        if len(rows) >= _LEAST_NEIGHBOURS:
            node_c[rows] = np.median(above_c[rows])
    for rows in _grouped([card.chassis for card in cards], is_known):
        limit_c[rows] = _limit(above_c[rows] - np.nan_to_num(node_c[rows]))
    limit_c = np.where(np.isnan(node_c), np.maximum(limit_c, _LONE_EXCESS_C), limit_c)
    return Comparison(above_c, node_c, limit_c, references)


def _limit(differences_c: Values) -> float:
    """Beyond what the largest of so many would reach by chance, so that a big fleet has no more false alarms."""
    deviation_c = 1.4826 * float(np.median(np.abs(differences_c - np.median(differences_c))))
    return max(LEAST_EXCESS_C, deviation_c * (math.sqrt(2 * math.log(len(differences_c))) + 1))


def _grouped(keys: Sequence[Hashable], chosen: NDArray[np.bool_]) -> list[Rows]:
    groups: dict[Hashable, list[int]] = {}
    for row in np.flatnonzero(chosen).tolist():
        groups.setdefault(keys[row], []).append(row)
    return [np.array(rows, np.intp) for rows in groups.values()]
