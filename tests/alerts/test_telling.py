from xpulse.alerts.alert import Silence, Spot, Subject, Trouble
from xpulse.alerts.book import Book
from xpulse.alerts.telling import take_notices
from xpulse.model.findings import Finding
from xpulse.settings.alert_rules import DEFAULT_RULES
from xpulse.settings.alerts import AlertSettings


class Desk:
    def __init__(self, **settings):
        self.now, self.settings = 1_800_000_000_000, AlertSettings(**settings)
        self.book = Book(DEFAULT_RULES, lambda: self.now)

    def fire(self, rule, severity="critical", node="n0", card=0, job="job", ago_s=0):
        subject = Subject(Spot(node, node, f"nvidia:{card}", str(card)), job=job)
        finding = Finding("alert_rules", rule, "critical")
        since_ms = self.now - 1000 * ago_s
        self.book.fire(Trouble(rule, severity, finding, subject, since_ms, stops_work=rule != "temperature"))

    def clear(self, rule):
        self.book.clear((rule, "n0", "nvidia:0"), self.now)

    def wait(self, seconds):
        told = []
        for _ in range(seconds // 2):
            self.now += 2000
            told += take_notices(self.book, self.settings)
        self.book.tidy()
        return [(notice.kind, notice.alerts[0].rule, notice.alerts[0].severity) for notice in told]


def test_one_failure_of_a_64_card_job_is_one_message_that_leads_with_the_cause():
    desk = Desk()
    desk.fire("power-drop", node="n3", card=5)
    desk.fire("card-lost", node="n3", card=5)
    assert desk.wait(130) == [("firing", "card-lost", "critical")]
    for card in range(64):
        desk.fire("power-drop", node=f"n{card // 8}", card=card % 8)
    assert desk.wait(600) == []
    desk.fire("crash")
    assert desk.wait(60) == []
    assert len({alert.incident for alert in desk.book.alerts.values()}) == 1
    assert len(desk.book.alerts) == 4


def test_a_fault_leads_the_bad_health_that_was_seen_before_it():
    desk = Desk()
    for rule in ("health", "fault"):
        desk.fire(rule)
        desk.now += 1000
    assert desk.wait(10) == [("firing", "fault", "critical")]


def test_other_trouble_is_not_swallowed():
    desk = Desk()
    desk.fire("temperature")
    assert len(desk.wait(10)) == 1
    desk.fire("temperature", card=1, job="another job")
    assert len(desk.wait(600)) == 1
    desk.fire("temperature", card=2)
    assert desk.wait(10) == [("firing", "temperature", "critical")]
    desk.fire("crash", card=7)
    assert desk.wait(10) == [("escalated", "crash", "critical")]


def test_many_jobs_failing_at_once_are_one_message():
    desk = Desk()
    for number in range(200):
        desk.fire("node-silent", node=f"n{number}", job=f"job{number // 4}")
    assert desk.wait(10) == [("firing", "node-silent", "critical")]


def test_late_reports_of_unrelated_failures_stay_apart():
    desk = Desk()
    for number, ago_s in enumerate((0, 20, 100, 200, 600, 1800)):
        desk.fire("crash", node=f"n{number}", job=f"job{number}", ago_s=ago_s)
    assert len(desk.wait(10)) == 3
    assert len({alert.incident for alert in desk.book.alerts.values()}) == 3


def test_an_alert_escalates_flaps_quietly_and_resolves():
    desk = Desk()
    desk.fire("temperature", "warning")
    assert desk.wait(60) == []
    desk.fire("temperature")
    assert desk.wait(10) == [("firing", "temperature", "critical")]
    desk.fire("temperature", "emergency")
    assert desk.wait(10) == [("escalated", "temperature", "emergency")]
    for _ in range(10):
        desk.clear("temperature")
        assert desk.wait(120) == []
        desk.fire("temperature")
        assert desk.wait(60) == []
    desk.clear("temperature")
    assert desk.wait(2000) == [("resolved", "temperature", "emergency")]
    assert desk.book.alerts == {}
    desk.fire("temperature")
    assert desk.wait(10) == [("firing", "temperature", "critical")]


def test_what_nobody_acknowledges_goes_to_the_phone_and_is_repeated():
    desk = Desk(escalate_minutes=10, repeat_minutes=30)
    desk.fire("card-lost")
    assert [kind for kind, _, _ in desk.wait(3000)] == ["firing", "escalated", "reminder"]
    desk.book.update(*desk.book.open_alerts(), acknowledged_ms=desk.now)
    assert desk.wait(4000) == []


def test_a_silence_holds_back_only_what_it_matches_and_only_while_it_lasts():
    desk = Desk()
    desk.book.silences = {"s": Silence("s", desk.now + 600_000, node="n*", rule="temperature")}
    desk.fire("temperature")
    desk.fire("temperature", node="n1", job="b")
    desk.fire("ecc", node="n2", job="c")
    assert desk.wait(60) == [("firing", "ecc", "critical")]
    desk.clear("temperature")
    assert desk.wait(900) == [("firing", "temperature", "critical")]


def test_an_alert_is_not_tried_against_the_silences_of_other_nodes(monkeypatch):
    desk, tried, covers = Desk(), set(), Silence.covers
    monkeypatch.setattr(Silence, "covers", lambda one, alert: tried.add(one.node) or covers(one, alert))
    desk.book.silences = {node: Silence(node, desk.now + 600_000, node=node) for node in ("n1", "n2", "m[12]", "k?")}
    for node in ("n1", "m2", "k0"):
        desk.fire("temperature", node=node, job=node)
    desk.fire("ecc", node="n3")
    assert desk.wait(10) == [("firing", "ecc", "critical")]
    assert "n2" not in tried
