"""Every rank stands still, and one stands somewhere else than those that wait for it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.evidence import MOVED_DATA, RUNNING, WAITING_FOR_CORE, Worker
from xpulse.diagnosis.harms import clue, common_place, finding
from xpulse.diagnosis.stack_groups import StackGroup, groups_of
from xpulse.diagnosis.verdict import Depth, Doubt, Harm, Looked, Observation, Suspect
from xpulse.model.catalogue import Message, message
from xpulse.model.findings import Place

CAUSE = TOPIC = "hang"
_LEAST_MS = 4000
_SURELY_MS = 600_000  # by then PyTorch's own timeout strikes, whatever the rank is busy with
_LONGEST_CALL_MS = 300_000  # then even one that computes is taken for an endless loop
_MOST_GROUPS = 6
_MOVING_MIB_S, _COMPUTING_PCT, _BUSY_CARD_PCT = 1, 80, 50


def examine(case: Case) -> Iterator[Observation]:
    seen = [worker for worker in case.evidence.workers if worker.snapshots]
    if not seen or not case.evidence.is_training or case.run.finished:
        return
    still = [worker for worker in seen if _still_ms(worker)]
    has_timed_out = bool(case.error and case.error.crash.cause == "collective-timeout")
    if not still or (len(still) < len(seen) and not has_timed_out):
        yield Looked(TOPIC, not still)
        return
    # A job's first rank may have waited for long, while the others still worked.
    still_ms = min(map(_still_ms, still))
    groups = groups_of(seen)
    is_excused = any(group.may_be_well for group in groups) and still_ms < _SURELY_MS and not has_timed_out
    if not groups or is_excused or still_ms < max(_LEAST_MS, _longest_pause_ms(case)):
        yield Looked(TOPIC, could_see=False)
        return
    since_ms = max(worker.snapshots[0].time_ms for worker in still)
    harm = Harm(message("why.harm.stands_still", seconds=still_ms / 1000, time=case.clock(since_ms)), since_ms)
    odd = _odd_ones(groups)
    lead = odd[0] if odd else groups[0]
    blamed = [worker for group in odd for worker in group.workers if group.place.function == lead.place.function]
    has_peers = len(seen) > 1 or seen[0].rank is not None
    kind = "stuck-rank" if odd else "stuck-waiting" if has_peers and lead.waits_for_peers else "stuck"
    place = _place_of(lead, blamed or (lead.workers if kind == "stuck" and len(seen) == 1 else ()))
    holding_up = blamed or (lead.workers if kind == "stuck" else ())
    work = [_work_of(case, worker, has_peers=has_peers, is_odd=bool(odd)) for worker in holding_up]
    if work and all(work) and still_ms < _LONGEST_CALL_MS and not has_timed_out:
        call = {"who": _who(holding_up), "function": place.function, "seconds": still_ms / 1000, "work": work[0]}
        yield Looked(TOPIC, could_see=False)
        yield Doubt(finding(case, "long-call", "warning", place, **call))
        return
    params = {"who": _who(blamed), "function": place.function, "waiting": len(seen) - len(blamed)}
    hint = message("why_causes.stuck.in_loader") if lead.loads_data else ""
    found = finding(case, kind, "critical", place, hint=hint, **params)
    clues = tuple(
        clue("stands_in", since_ms, _place_of(one, one.workers), who=_who(one.workers), function=one.place.function)
        for one in [*odd, *(group for group in groups if group not in odd)][:_MOST_GROUPS]
    )
    # When all wait in a collective, a flight recorder knows better.
    confidence = {"stuck-rank": 0.9, "stuck": 0.8, "stuck-waiting": 0.51}[kind] - 0.04 * (still_ms < 15_000)
    ranks = tuple(sorted(worker.rank for worker in blamed if worker.rank is not None))
    yield Suspect(CAUSE, found, confidence, "failed", Depth.SYMPTOM, harm, clues, ranks, TOPIC)


def _still_ms(worker: Worker) -> int:
    return worker.snapshots[-1].time_ms - worker.snapshots[0].time_ms


def _work_of(case: Case, worker: Worker, *, has_peers: bool, is_odd: bool) -> Message | None:
    """What shows that its one call is getting somewhere."""
    moved = worker.metrics[MOVED_DATA]
    lately = moved[len(moved) // 2 :]
    if lately.span_ms and (mib_s := 1000 * (lately.values[-1] - lately.values[0]) / lately.span_ms) >= _MOVING_MIB_S:
        return message("why_causes.long-call.moves_data", mib_s=float(mib_s))
    cards = [card for card in case.evidence.cards if (card.node, card.device) == (worker.node, worker.device)]
    # A rank that waits for a collective on its card spins, and keeps the card busy too.
    # Where no card is seen, ranks that all stand in one place most likely do that.
    is_card_busy = any(card.metrics["utilization_pct"].median() >= _BUSY_CARD_PCT for card in cards)
    may_spin = has_peers and (is_card_busy if cards else not is_odd)
    wants_core_pct = worker.metrics[RUNNING].median() + worker.metrics[WAITING_FOR_CORE].median()
    return message("why_causes.long-call.computes") if wants_core_pct >= _COMPUTING_PCT and not may_spin else None


def _longest_pause_ms(case: Case) -> float:
    steps = case.steps.curve
    return 2000 * float(steps.values.max()) if len(steps) else 0


def _odd_ones(groups: Sequence[StackGroup]) -> list[StackGroup]:
    """Those that wait for no peer while others do, or else those that differ from most. The rarest first."""
    busy = [group for group in groups if not group.waits_for_peers]
    has_majority = 2 * len(groups[0].workers) > sum(len(group.workers) for group in groups)
    if busy and len(busy) < len(groups):
        return [group for group in reversed(busy) if not (has_majority and group is groups[0])] or list(groups[:0:-1])
    return list(groups[:0:-1]) if has_majority else []


def _place_of(group: StackGroup, workers: Sequence[Worker]) -> Place:
    shared = common_place([Place(node=one.node, device=one.device) for one in workers])
    rank = workers[0].rank if len(workers) == 1 else None
    return replace(group.place, node=shared.node, device=shared.device, rank=rank)


def _who(workers: Sequence[Worker]) -> Message:
    ranks = sorted(worker.rank for worker in workers if worker.rank is not None)
    names = ranks or [worker.pid for worker in workers if worker.pid]
    return message(f"why.who.{'ranks' if ranks else 'pids'}", names=[*map(str, names[:8]), *["…"] * (len(names) > 8)])
