"""Storage grew slow, or stopped answering, when the job did."""

from collections.abc import Iterator

import numpy as np

from xpulse.diagnosis.case import Case, Stop
from xpulse.diagnosis.evidence import Node, Series
from xpulse.diagnosis.harms import clue, event_clue, finding, slowed, stopped
from xpulse.diagnosis.slowdowns import NOTICEABLE, Slowdown
from xpulse.diagnosis.verdict import Clue, Doubt, Harm, Looked, Observation, Suspect
from xpulse.model.findings import Place

CAUSE, TOPIC = "slow-storage", "storage"
# What each must at least add, besides doubling.
_LEAST_RISE = {"nfs_latency_ms": 3, "iowait_pct": 1.5}
_CHECKPOINT_MS = 120_000
_STUCK = {"nfs_latency_ms": 1000, "iowait_pct": 20}

Sign = tuple[Clue, float]


def examine(case: Case) -> Iterator[Observation]:
    seen = [node for node in case.nodes if any(node.host[metric] for metric in _LEAST_RISE)]
    yield Looked(TOPIC, bool(seen))
    for slowdown in case.slowdowns:
        risen = [(sign, is_lasting) for node in seen for sign, is_lasting in _in_slowdown(node, slowdown)]
        signs = [sign for sign, is_lasting in risen if is_lasting]
        events = ((event, slowdown.fit(event.time_ms)) for _, event in case.events(("nfs_timeout", "disk_error")))
        signs += [(event_clue(event), 0.3 + 0.15 * fit) for event, fit in events if fit]
        if signs:
            yield _suspect(case, seen, signs, slowed(case, slowdown), is_stop=False)
        elif risen and _has_just_begun(slowdown):
            harm, ((rose, _), _) = slowed(case, slowdown), risen[0]
            yield Doubt(finding(case, "storage-lately-slow", "warning", Place(), harm=harm.words, sign=rose.words))
    if case.stop and case.has_failed and not case.is_stop_explained:
        signs = [sign for node in seen for sign in _at_stop(node, case.stop)]
        signs += [(event_clue(event), 0.35 + 0.15 * fit) for event, fit in case.stopping_events(("nfs_timeout",))]
        if signs:
            yield _suspect(case, seen, signs, stopped(case), is_stop=True)


def _has_just_begun(slowdown: Slowdown) -> bool:
    is_young = slowdown.end_ms - slowdown.start_ms < 1.5 * _CHECKPOINT_MS
    return is_young and not slowdown.is_over and slowdown.share >= NOTICEABLE


def _in_slowdown(node: Node, slowdown: Slowdown) -> Iterator[tuple[Sign, bool]]:
    """Each with whether it has outlasted a checkpoint."""
    for metric, least in _LEAST_RISE.items():
        shift = slowdown.shift(node.host[metric])
        if shift.fit and shift.rise >= least and shift.during >= 2 * shift.before:
            rose = clue(metric, shift.time_ms, Place(node=node.name), metric, before=shift.before, after=shift.during)
            since = node.host[metric].between(slowdown.start_ms, slowdown.end_ms)
            confidence = (0.55 if metric == "nfs_latency_ms" else 0.45) + 0.15 * shift.fit
            yield (rose, confidence), _outlasts_a_checkpoint(since, shift.before + shift.rise / 2)


def _outlasts_a_checkpoint(series: Series, level: float) -> bool:
    """Saving one loads the storage and idles the cards too."""
    return int(np.diff(series.times)[series.values[1:] > level].sum()) >= _CHECKPOINT_MS


def _at_stop(node: Node, stop: Stop) -> Iterator[Sign]:
    for metric, stuck in _STUCK.items():
        series = node.host[metric]
        usual = series.between(0, stop.time_ms - stop.slack_ms).median()
        after = series.between(stop.time_ms, stop.time_ms + max(stop.stalled_ms, 3 * stop.slack_ms)).median()
        if after >= max(stuck, 5 * usual):
            yield clue(metric, stop.time_ms, Place(node=node.name), metric, before=usual, after=after), 0.6


def _suspect(case: Case, seen: list[Node], signs: list[Sign], harm: Harm, *, is_stop: bool) -> Suspect:
    """Storage is shared, so one node is to blame only where its peers are seen to be served well."""
    signs = sorted(signs, key=lambda sign: -sign[1])
    nodes = {one.place.node for one, _ in signs}
    is_local = len(nodes) == 1 and any(node.name not in nodes for node in seen) and signs[0][0].metric
    place = Place(node=signs[0][0].place.node) if is_local else Place()
    clues = tuple({one.metric: one for one, _ in reversed(signs)}.values())[::-1]
    clues = tuple(sorted(clues, key=lambda one: one is not signs[0][0]))
    confidence = signs[0][1] + 0.1 * (len(clues) > 1) + 0.1 * (len(nodes) > 1)
    id = "slow-node-storage" if is_local else CAUSE
    found = finding(case, id, "critical", place, sign=clues[0].words, count=len(nodes))
    return Suspect(CAUSE, found, confidence, "failed" if is_stop else "sick", harm=harm, clues=clues, topic=TOPIC)
