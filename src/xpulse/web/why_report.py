"""A verdict as data for `xpulse/why/report`, bounded however large the job was."""

from dataclasses import asdict
from typing import Any

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.evidence import Evidence
from xpulse.diagnosis.verdict import Verdict
from xpulse.formats.json_text import plain
from xpulse.model.catalogue import Language
from xpulse.web.report import render_report
from xpulse.web.why_charts import charts_of
from xpulse.web.wording import finding_for_page, in_both

ENTRY = "xpulse/why/report"


def render_html(data: dict[str, Any], *, language: Language) -> str:
    return render_report(ENTRY, data, title=data["subject"], language=language)


def offset_minutes(evidence: Evidence, time_ms: int | None) -> int:
    return round(Case(evidence).offset_at(time_ms).total_seconds() / 60)


def page_data(verdict: Verdict, evidence: Evidence) -> dict[str, Any]:
    """Plain JSON values. A clue's `metric` is that of one of the `charts`, or null."""
    case = Case(evidence)
    charts = charts_of(verdict, case)
    drawn = {chart["metric"] for chart in charts}
    data = {
        "version": 1,
        "subject": evidence.subject,
        "verdict": verdict.verdict,
        "cause": verdict.cause,
        "concern": verdict.concern and verdict.concern.severity,
        "title": in_both(verdict.title),
        "headline": in_both(verdict.headline),
        "next": in_both(verdict.next_action),
        "place": asdict(verdict.place),
        "ranks": verdict.ranks,
        "certainty": in_both(verdict.certainty),
        "time_ms": verdict.time_ms,
        "offset_minutes": offset_minutes(evidence, verdict.time_ms or (charts[0]["end"] if charts else None)),
        "nodes": len(evidence.nodes),
        "cards": len(evidence.cards),
        "chain": [
            {
                "time_ms": clue.time_ms,
                "words": in_both(clue.words),
                "place": asdict(clue.place),
                "metric": clue.metric if clue.metric in drawn else None,
            }
            for clue in verdict.chain
        ],
        "charts": charts,
        "findings": [finding_for_page(finding) for finding in verdict.others],
        "ruled_out": [in_both(topic) for topic in verdict.ruled_out],
        "unseen": [in_both(gap) for gap in verdict.unseen],
        "simulated": verdict.is_simulated,
    }
    return dict(plain(data))
