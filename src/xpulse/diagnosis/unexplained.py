"""The verdict when no cause was found: healthy takes proof of work, and harm with no cause is said as such."""

from collections.abc import Sequence

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.harms import STEP_TIME, clue, slowed, stopped
from xpulse.diagnosis.slowdowns import NOTICEABLE, untimed_slowdown
from xpulse.diagnosis.verdict import Harm, Verdict, Working
from xpulse.model import findings
from xpulse.model.catalogue import Message, message

_PLAINLY_SLOW = 0.25
_ENOUGH_READINGS = 10


def without_cause(case: Case, working: Sequence[Working], doubts: Sequence[findings.Finding]) -> Verdict:
    if doubts:
        return Verdict("unclear", doubts[0].part("evidence"), doubts[0].part("advice"))
    if case.stop and not working:
        return _open_question("unclear", stopped(case), "stop")
    for slowdown in case.slowdowns:
        if slowdown.share >= NOTICEABLE and not slowdown.is_over:
            is_sure = slowdown.step_s and slowdown.share >= _PLAINLY_SLOW and _has_slowed_for_good(case)
            return _open_question("sick" if is_sure else "unclear", slowed(case, slowdown), "slowdown")
    if not len(case.steps.timed) and _has_slowed_for_good(case) and (untimed := untimed_slowdown(case.steps)):
        (before, after), place = untimed
        words = message("why.harm.slowed_at_step", share=after / before - 1, step=place.step)
        steps = clue("step_time", None, place, STEP_TIME, before=before, after=after)
        return _open_question("sick", Harm(words, None, (steps,)), "slowdown")
    proof = [one.words for one in working] + _proof_of_work(case)
    if not proof:
        return Verdict("unclear", message("why.too_little"), message("why.next.more"))
    is_thorough = len(case.steps.curve) >= _ENOUGH_READINGS and len(case.load.effort)
    headline = message("why.healthy", proof=proof[0])
    return Verdict("healthy", headline, message("why.next.nothing"), confidence=0.9 if is_thorough else 0.6)


def _open_question(verdict: findings.Verdict, harm: Harm, kind: str) -> Verdict:
    headline = message("why.headline", harm=harm.words, cause=message(f"why.unexplained.{kind}"))
    return Verdict(verdict, headline, message(f"why.next.{kind}"), time_ms=harm.time_ms, chain=harm.clues)


def _has_slowed_for_good(case: Case) -> bool:
    """By the log's own check, which knows that reinforcement learning slows as its answers grow."""
    return any(check.id == "slowing" and check.status == "warning" for check in case.report.checks)


def _proof_of_work(case: Case) -> list[Message]:
    steps, load = case.steps.curve, case.load
    if case.run.finished:
        return [message("why.proof.finished")]
    if len(steps) >= _ENOUGH_READINGS:
        usual = float(sorted(steps.values)[len(steps) // 2])
        return [message("why.proof.steps", step=case.run.last_step or int(steps.steps[-1]), seconds=usual)]
    if len(load.working) >= max(_ENOUGH_READINGS, len(load.effort) / 2 * case.evidence.is_training):
        return [message("why.proof.cards", count=len(load.cards))]
    return [message("why.proof.loss")] if case.report.verdict == "healthy" else []
