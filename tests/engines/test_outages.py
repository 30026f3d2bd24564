"""Servers and engines are killed under load."""

import contextlib
import json
import signal

import pytest

from tests.alerts.inbox import Inbox
from tests.alerts.test_server import settings_in
from tests.engines.fleet import Fleet, Load, Reporter, confirm_heads, problems_of
from tests.runs.printing import ScriptedLog, run_where, steps
from tests.support.commands import eventually
from tests.support.engines import PostgreSQL, VictoriaMetrics
from tests.support.reporting import ScriptedAgent, card, now_ms
from xpulse.alerts.alert import Spot, Subject, Trouble
from xpulse.alerts.book import Book
from xpulse.alerts.replica import Replica
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Finding
from xpulse.model.problems import Problems
from xpulse.settings.alert_rules import rules_of
from xpulse.settings.alerts import AlertSettings
from xpulse.store.journal import Journal
from xpulse.store.postgres import Postgres
from xpulse.store.records.postgres import PostgresRecords


@pytest.fixture(scope="module")
def engines():
    with VictoriaMetrics() as victoria, PostgreSQL() as postgres:
        yield victoria, postgres


def test_killing_each_part_in_turn_loses_no_sample_and_doubles_no_alert(tmp_path, engines):
    victoria, postgres = engines
    with contextlib.ExitStack() as stack:
        chat = stack.enter_context(Inbox())
        quick = "rules.server-silent.for_s = 1"
        fleet = Fleet(tmp_path, *engines, "--config", settings_in(tmp_path, chat, quick))
        servers = {name: stack.enter_context(fleet.server(name)) for name in ("one", "two")}

        def restart(name):
            servers[name].kill()
            servers[name] = stack.enter_context(fleet.server(name, port=servers[name].port))

        def about(node):
            return [one for one in chat.at("/chat") if node.name in one["title"] + one["text"]]

        listed = eventually(lambda: len(found := servers["one"].get("/api/v1/status")["servers"]) == 2 and found)
        is_first = next(one["url"] for one in listed if one["lead"]) == servers["one"].url
        lead, other = ("one", "two") if is_first else ("two", "one")
        ours, theirs = ([Reporter(servers[name], f"{name}-{n}") for n in range(3)] for name in (lead, other))
        with Load(*ours, *theirs) as load:
            load.goes_on()
            chat.reply, ours[0].temperature_c = None, 91  # so that the lead dies with a message unsent
            eventually(lambda: chat.tries > 1 and servers[lead].get("/ui/alerts")["receivers"][0]["waiting"])
            servers[lead].kill()
            chat.reply, theirs[0].temperature_c = (200, "{}"), 91
            eventually(lambda: about(theirs[0]))
            eventually(lambda: [one for one in chat.at("/chat") if "server of xpulse" in one["title"] + one["text"]])
            assert "store.peer_silent" in problems_of(servers[other])
            assert servers[other].get("/ui/node", node=ours[1].name)["headline"]["tone"] != "critical"
            restart(lead)
            load.goes_on()

            victoria.kill()
            ours[1].temperature_c = theirs[1].temperature_c = 91
            eventually(lambda: all("store.victoria.down" in problems_of(one) for one in servers.values()))
            assert "Cannot reach VictoriaMetrics" in str(servers[lead].get("/api/v1/why", node=ours[1].name))
            load.goes_on()
            victoria.start()
            eventually(lambda: about(ours[1]) and about(theirs[1]))

            ours[2].temperature_c = theirs[2].temperature_c = 91
            load.goes_on(reports=2)
            postgres.kill()
            eventually(lambda: all("store.postgres.down" in problems_of(one) for one in servers.values()))
            log = ScriptedLog()
            ScriptedAgent(servers[other], "new").report(card(), parcels=[log.parcel(steps(1, 9), now_ms())])
            restart(other)
            status, body = servers[other].request("GET", "/api/v1/nodes")
            assert status == 503 and "Cannot reach PostgreSQL" in json.loads(body)["message"]["en"]
            load.goes_on()
            postgres.start()
            eventually(lambda: servers[other].request("GET", "/healthz")[0] == 200)
            eventually(lambda: run_where(servers[lead], log.path, step=9))
            eventually(lambda: all(map(about, load.reporters)))
            eventually(lambda: not any(map(problems_of, servers.values())))
            eventually(lambda: servers[other].get("/api/v1/alerts", rule="server-silent", state="ended")["alerts"])
            load.goes_on()

        alerts = servers[lead].get("/api/v1/alerts", rule="temperature")["alerts"]
        assert sorted(one["node"] for one in alerts) == sorted(node.name for node in load.reporters)
        for name, server in servers.items():
            server.kill()
            confirm_heads(tmp_path / name, victoria)
        for node in load.reporters:
            stored = fleet.stored(node.name)
            assert node.acknowledged <= stored.keys() and set(stored.values()) == {1}
        assert [len(about(node)) for node in load.reporters] == [1] * 6
        assert "s3cret" not in "".join(one.output for one in servers.values())


def test_a_database_that_has_frozen_is_given_up_on_and_taken_up_again(engines):
    database = Postgres(engines[1].url)

    def ask():
        with database.transaction(within_s=1) as connection:
            return connection.exec_driver_sql("SELECT 1").scalar()

    def answers():
        with contextlib.suppress(XpulseError):
            return ask()

    ask()
    engines[1].signal(signal.SIGSTOP)
    try:
        with pytest.raises(XpulseError, match="did not answer within 1 s"):
            ask()
    finally:
        engines[1].signal(signal.SIGCONT)
    eventually(answers)
    database.close()


def test_the_journal_keeps_what_was_not_written_and_stops_at_its_cap(tmp_path):
    journal = Journal(tmp_path, cap_bytes=10)
    journal.add([b"first", b"second"], {})
    with pytest.raises(XpulseError, match="waiting_gib"):
        journal.add([b"third"], {})
    with pytest.raises(OSError, match="away"), journal.oldest(1):
        raise OSError("away")
    journal.close()
    journal = Journal(tmp_path, cap_bytes=10)
    with journal.oldest(1) as entries:
        assert entries == [b"first"]
    journal.add([b"third"], {})
    with journal.oldest(9) as entries:
        assert entries == [b"second", b"third"]
    assert journal.waiting_bytes == 0
    journal.close()


def test_an_escalation_that_the_records_lack_may_be_told_without_them(postgres):
    records = PostgresRecords(Postgres(postgres.new_url()), Problems(), "own")
    records.reach()
    replica = Replica(records, book := Book(rules_of(AlertSettings()), now_ms), lambda _: None)

    def fire(severity):
        finding = Finding("alert_rules", "temperature", "warning", {})
        book.fire(Trouble("temperature", severity, finding, Subject(Spot("key", "n1")), now_ms()))

    fire("critical")
    assert replica.private() == set(book.alerts)
    replica.exchange(lambda _: [])
    assert replica.private() == set()
    fire("emergency")
    assert len(replica.private()) == 1
    records.close()
