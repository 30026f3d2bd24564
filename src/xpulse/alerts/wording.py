"""What a message says: what, where, since when, what to do, and a link to the moment."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timezone

from xpulse.alerts.alert import Alert, tone_of
from xpulse.alerts.delivery.letter import Letter
from xpulse.alerts.telling import Notice
from xpulse.model.catalogue import Language, Message, message
from xpulse.model.findings import Finding, Place

_MOST_NAMED = 3
_MOST_OTHERS = 5


def where_of(alerts: Sequence[Alert]) -> Message:
    spots = dict.fromkeys(spot for alert in alerts for spot in alert.spots)
    nodes = list(dict.fromkeys(spot.node_name for spot in spots if spot.node_name))
    cards = [spot.device for spot in spots if spot.device is not None]
    if len(nodes) > 1:
        named = [*nodes[:_MOST_NAMED], *["…"] * (len(nodes) > _MOST_NAMED)]
        key = "alerts.where.cards_of_nodes" if cards else "alerts.where.nodes"
        return message(key, cards=len(cards), count=len(nodes), nodes=named)
    if not cards:
        is_fleet = str(alerts[0].finding.params.get("metric")).startswith("allocat")
        return (
            message("alerts.verbatim", text=nodes[0])
            if nodes
            else message(f"alerts.where.{'fleet' if is_fleet else 'host'}")
        )
    which = message("alerts.where.card" if len(cards) == 1 else "alerts.where.cards", cards=cards)
    return message("alerts.where.on_node", node=nodes[0], cards=which) if nodes else which


def finding_of(alerts: Sequence[Alert]) -> Finding:
    """The first of `alerts`, with the places of all."""
    lead, where = alerts[0], where_of(alerts)
    words = {part: lead.part(part) for part in ("title", "evidence", "advice")}
    kind = "placed" if where.render("en") in words["title"].render("en") else "open"
    place = Place(lead.spots[0].node_name, lead.spots[0].device)
    return Finding("alerts", kind, tone_of(lead.severity), words | {"where": where}, place)


def clock_text(time_ms: int) -> str:
    """In this machine's zone, which it names."""
    return datetime.fromtimestamp(time_ms // 1000, timezone.utc).astimezone().isoformat(" ")


def letter_of(notice: Notice, link: str, remarks: Sequence[Message], language: Language) -> Letter:
    lead = notice.alerts[0]
    by_rule: dict[str, list[Alert]] = {}
    for alert in notice.alerts:
        by_rule.setdefault(alert.rule, []).append(alert)
    where = where_of(by_rule.pop(lead.rule))
    urgency = message(f"alerts.severity.{lead.severity}")
    title = message(f"alerts.message.{notice.kind}", severity=urgency, where=where, what=lead.part("title"))
    lines = [] if notice.kind == "resolved" else [lead.part("evidence")]
    if jobs := Counter(alert.job_name for alert in notice.alerts if alert.job_name):
        lines.append(message("alerts.message.job", jobs=[name for name, _ in jobs.most_common(_MOST_OTHERS)]))
    lines.append(message("alerts.message.since", time=clock_text(lead.start_ms)))
    if notice.kind == "resolved":
        lines.append(message("alerts.message.until", time=clock_text(max(one.end_ms or 0 for one in notice.alerts))))
    else:
        lines += [*remarks, message("alerts.message.next", advice=lead.part("advice"))]
    for others in list(by_rule.values())[:_MOST_OTHERS]:
        lines.append(message("alerts.message.also", where=where_of(others), what=others[0].part("title")))
    return Letter(
        kind=notice.kind,
        severity=lead.severity,
        title=title.render(language),
        text="\n".join(filter(None, (line.render(language) for line in lines))),
        link=link,
        incident=lead.incident,
        rule=lead.rule,
        node=lead.spots[0].node_name,
        device=lead.spots[0].device,
        job=lead.job_name,
        start=lead.start_ms,
    )


def own_letter(kind: str, link: str, now_ms: int, language: Language, **params: object) -> Letter:
    """A `test` or a `heartbeat`."""
    title, text = (
        message(f"alerts.{kind}.{part}", time=clock_text(now_ms), **params).render(language)
        for part in ("title", "text")
    )
    return Letter(kind, None, title, text, link, incident=f"{kind}-{now_ms}", start=now_ms)
