"""From evidence to one verdict. Each module of `causes/` examines the case; the deepest suspect wins."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xpulse.diagnosis import causes
from xpulse.diagnosis.case import Case
from xpulse.diagnosis.evidence import Evidence
from xpulse.diagnosis.heeding import heeding_warnings
from xpulse.diagnosis.unexplained import without_cause
from xpulse.diagnosis.verdict import Depth, Doubt, Looked, Observation, Suspect, Verdict, Working
from xpulse.model.catalogue import Message, message
from xpulse.model.findings import SEVERITY_ORDER, Finding

_MOST_OF_A_KIND = 5


def diagnose(evidence: Evidence) -> Verdict:
    case = Case(evidence)
    with np.errstate(all="ignore"):  # an unknown level is NaN, and fails every test by design
        by_file = [list(file.examine(case)) for file in causes.all_files()]
        seen = [observation for own in by_file for observation in own]
        suspects = sorted((one for one in seen if isinstance(one, Suspect)), key=_weight, reverse=True)
        working = [one for one in seen if isinstance(one, Working)]
        doubts = [one.finding for one in seen if isinstance(one, Doubt)]
        verdict = _blaming(case, suspects) if suspects else without_cause(case, working, doubts)
    looked = [one for one in seen if isinstance(one, Looked)]
    partly = _partly_seen(case)
    visible = dict.fromkeys(one.topic for one in looked if one.could_see and one.topic not in partly)
    hidden = dict.fromkeys(one.topic for one in looked if one.topic not in visible)
    suspected = {suspect.topic for suspect in suspects} | {one.topic for one in looked if one.is_implicated}
    suspected |= {one.topic for own in by_file if any(map(_is_warning, own)) for one in own if isinstance(one, Looked)}
    verdict = replace(
        verdict,
        others=_others(verdict.lead, suspects, [*doubts, *(one for one in seen if isinstance(one, Finding))]),
        ruled_out=tuple(message(f"why.topic.{topic}") for topic in visible if topic not in suspected),
        unseen=(*_gaps(case, [topic for topic in hidden if topic not in suspected]), *evidence.unseen),
        is_simulated=evidence.is_simulated,
    )
    return heeding_warnings(verdict, evidence.alarms)


def _is_warning(observation: Observation) -> bool:
    return isinstance(observation, Doubt) or (isinstance(observation, Finding) and observation.severity != "info")


def _partly_seen(case: Case) -> set[str]:
    """The culprit may be the very node whose readings are missing."""
    partly: set[str] = set()
    if not all(node.cards for node in case.nodes):
        partly |= {"cooling", "power", "lost_cards", "card_memory"}
    if len({bool(node.host) for node in case.nodes}) > 1:
        partly |= {"cpu", "storage", "network", "host_memory", "disk_space"}
    return partly


def _weight(suspect: Suspect) -> tuple[bool, int, float]:
    # Someone who cancels a sick job has not caused its failure.
    return suspect.verdict == "failed" and suspect.cause != "cancelled", suspect.depth, suspect.confidence


def _blaming(case: Case, suspects: Sequence[Suspect]) -> Verdict:
    lead = suspects[0]
    lead = replace(lead, ranks=lead.ranks or case.ranks_at(lead.finding.place))
    rivals = [one for one in suspects[1:] if _weight(one)[:2] == _weight(lead)[:2] and one.cause != lead.cause]
    is_contested = any(one.harm == lead.harm and one.confidence > lead.confidence - 0.1 for one in rivals)
    sentence, harm = lead.finding.part("evidence"), lead.harm
    if not lead.finding.area.startswith("why"):  # another command's finding, whose evidence needs its title
        sentence = message("why.titled", title=lead.finding.part("title"), evidence=sentence)
    return Verdict(
        "failed" if any(suspect.verdict == "failed" for suspect in suspects) else "sick",
        message("why.headline", harm=harm.words, cause=sentence) if harm else sentence,
        lead.finding.part("advice"),
        lead,
        round(min(0.99, lead.confidence) - 0.15 * is_contested, 2),
        harm.time_ms if harm else next((clue.time_ms for clue in lead.clues if clue.time_ms), None),
        (*lead.clues, *(clue for clue in (harm.clues if harm else ()) if clue not in lead.clues)),
    )


def _others(lead: Suspect | None, suspects: Sequence[Suspect], risks: Sequence[Finding]) -> tuple[Finding, ...]:
    """Other harms, rival explanations and risks. What the lead explains is left out."""
    found = list(risks)
    told = {(lead.cause, lead.finding.place.node)} if lead else set()
    for suspect in suspects[1:]:
        place = suspect.finding.place
        is_measured = suspect.finding.area == "trace"  # a profile stands by itself, whatever else went on
        is_effect = lead and suspect.verdict == lead.verdict and suspect.depth < lead.depth and not is_measured
        if (suspect.cause, place.node) not in told and not is_effect and suspect.depth > Depth.ECHO:
            told.add((suspect.cause, place.node))
            found.insert(len(found) - len(risks), replace(suspect.finding, severity="warning"))
    by_kind: dict[str, list[Finding]] = {}
    for one in sorted(found, key=lambda one: SEVERITY_ORDER[one.severity]):
        by_kind.setdefault(one.id, []).append(one)
    kept = [one for kind in by_kind.values() for one in kind[:_MOST_OF_A_KIND]]
    if len(kept) < len(found):
        kept.append(Finding("why_causes", "more", "info", {"count": len(found) - len(kept)}))
    return tuple(kept)


def _gaps(case: Case, topics: Sequence[str]) -> list[Message]:
    gaps = [message("why.unseen.topics", topics=[message(f"why.topic.{topic}") for topic in topics])] if topics else []
    lacking = {
        "cards": [node.name for node in case.nodes if not node.cards],
        "host": [node.name for node in case.nodes if not node.host],
        "kernel": [node.name for node in case.nodes if not node.has_kernel_log],
    }
    for kind, names in lacking.items():
        if names:
            shown = [*names[:8], *["…"] * (len(names) > 8)]
            gaps.append(message(f"why.unseen.{kind}", nodes=shown))
    if case.are_clocks_apart:
        gaps.append(message("why.unseen.clocks"))
    elif not len(case.steps.curve):
        gaps.append(message("why.unseen.steps"))
    if any(event.time_ms is None for _, event in case.events()):
        gaps.append(message("why.unseen.undated"))
    if case.run.left_out:
        gaps.append(message("why.unseen.other_launches", files=list(case.run.left_out[:8])))
    return gaps
