import pytest

from tests.alerts.inbox import Inbox
from tests.runs.printing import OUT_OF_MEMORY, ScriptedLog, nan_steps, run_where, steps
from tests.standins.drivers import Nvml
from tests.support.commands import eventually
from tests.support.reporting import ScriptedAgent, card, now_ms
from tests.support.services import Service
from xpulse.formats.log_piece import Writer
from xpulse.model.jobs import Member, Share
from xpulse.model.readings import CardProcess, Device, NodeReading, SourceStatus, Worker

INTERRUPT = (
    'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    step()\nKeyboardInterrupt\n'
)


def settings_in(folder, inbox, more=""):
    path = folder / "xpulse.toml"
    path.write_text(
        f'[alerts]\nheartbeat_url = "{inbox.url}/alive"\n{more}\n'
        f'[alerts.receivers.chat]\nwebhook = "{inbox.url}/chat"\nseverities = "critical"\n'
    )
    return path


@pytest.fixture(scope="module")
def chat():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture(scope="module")
def server(tmp_path_factory, chat):
    folder = tmp_path_factory.mktemp("alerts")
    quick = 'rules.node-silent = { above = 1, for_s = 0, nodes = "mute" }\nrules.stall = { for_s = 1, nodes = "stuck" }'
    with Service("server", "--data", folder / "data", "--config", settings_in(folder, chat, quick)) as service:
        yield service


def alerts_of(service, node, rule="", **query):
    return service.get("/api/v1/alerts", node=node, rule=rule, **query)["alerts"]


def told(inbox, node):
    return [one for one in inbox.at("/chat") if (one["node"] or "").startswith(node)]


def job_on(name, slots, pid=100):
    return {"jobs": [Share(name, "slurm", 1, name=name, members=(Member(pid, 1, tuple(slots)),))]}


def settle(server, agent):
    """Returns once every report so far has been evaluated, which happens in their order."""
    marker = ScriptedAgent(server, f"after-{agent.identity.node}-{now_ms()}")
    marker.report(card(temperature_c=86))
    eventually(lambda: alerts_of(server, marker.identity.node))


def test_a_card_overheats_vanishes_and_returns_cool(tmp_path, inbox):
    nvml = Nvml(tmp_path / "driver", cards=2)
    env = {**nvml.environment, "XPULSE_AGENT_INTERVAL_S": "0.3"}
    config = settings_in(tmp_path, inbox, "rules.temperature.clear_for_s = 1\nrules.card-lost.clear_for_s = 1")
    with Service("up", "--data", tmp_path / "data", "--node", "gpu1", "--config", config, env=env) as up:
        eventually(lambda: up.get("/api/v1/series", metric="memory_temperature_c")["series"])
        nvml.set(hbm_c=92)
        (message,) = eventually(lambda: told(inbox, "gpu1"))
        nvml.set(lost=1, hbm_c=0)
        eventually(lambda: alerts_of(up, "gpu1", "card-lost"))
        nvml.set(lost=-1)
        eventually(lambda: len(alerts_of(up, "gpu1", state="ended")) == 2)
        (heat,) = alerts_of(up, "gpu1", "temperature")
        history = up.get(
            "/ui/history", node="gpu1", metrics="temperature_c", start=heat["start"] - 1, end=now_ms(), points=9
        )
    assert message["title"] == "[Critical] gpu1 card 1: Memory temperature reached 92 °C"
    assert "Since: " in message["text"] and "Next: " in message["text"]
    assert message["link"] == f"{up.url}/incident?alert={heat['id']}"
    began = f"An alert began here. At its worst: {heat['title']}"
    assert {mark["label"]["en"] for mark in history["marks"]} >= {began, "The card is lost"}
    assert any(one.path == "/alive" for one in inbox.received)


def test_on_a_shared_node_a_memory_limit_is_foreseen_and_put_down_to_its_own_job(server):
    agent, began = ScriptedAgent(server, "tenants"), now_ms() - 3_600_000
    jobs = {"jobs": [*job_on("calm", ["ascend:0"], 100)["jobs"], *job_on("greedy", ["ascend:1"], 200)["jobs"]]}
    cards = [card(0, processes=(CardProcess(100),)), card(1, processes=(CardProcess(200),))]

    def reading(second):
        workers = [Worker(200, 1, metrics={"worker_memory_limit_pct": min(33 + second / 60, 93)})]
        return {"time_ms": began + 1000 * second, "workers": workers, "facts": jobs}

    agent.backlog([agent.pack(*cards, **reading(second)) for second in range(0, 3540, 30)])
    agent.report(*cards, **reading(3550))
    greedy = eventually(lambda: [one for one in server.get("/api/v1/jobs")["jobs"] if one["name"] == "greedy"])
    for second in (3570, 3600):
        agent.report(*cards, **reading(second))
    (alert,) = eventually(lambda: alerts_of(server, "tenants", "memory-limit"))
    assert alert["job"] == greedy[0]["id"]
    span = {"start": began, "end": now_ms(), "points": 9}
    assert server.get("/ui/job/history", job=alert["job"], metrics=alert["metric"], **span)["nodes"][0]["series"]
    assert "The control group of PID 200" in str(server.get("/ui/risks"))
    assert "near-memory-limit" in str(server.get("/api/v1/why", job="greedy")["findings"])
    assert "near-memory-limit" not in str(server.get("/api/v1/why", job="calm")["findings"])


def test_a_kill_neither_loses_a_waiting_message_nor_repeats_it(tmp_path, inbox):
    arguments = ("server", "--data", tmp_path / "data", "--config", settings_in(tmp_path, inbox))
    inbox.reply = None
    with Service(*arguments) as first:
        agent = ScriptedAgent(first, "n1")
        agent.report(card(temperature_c=91))
        eventually(lambda: [one for one in first.get("/ui/alerts")["messages"] if one["attempts"]])
        (before,) = alerts_of(first, "n1")
        first.kill()
    inbox.reply = (200, "")
    with Service(*arguments) as second:
        eventually(lambda: told(inbox, "n1"))
        again = ScriptedAgent(second, "n1", agent=agent.identity.agent)
        again.report(card(temperature_c=91))
        ScriptedAgent(second, "n2").report(card(temperature_c=91))
        eventually(lambda: told(inbox, "n2"))
        assert alerts_of(second, "n1") == [before] and len(told(inbox, "n1")) == 1


def test_a_64_card_job_that_dies_is_one_message_and_one_stopped_by_ctrl_c_is_none(server, chat):
    agents = {
        name: [ScriptedAgent(server, f"{name}{n}") for n in range(size)] for name, size in (("dies", 8), ("ends", 2))
    }
    start, log, slots = now_ms() - 200_000, ScriptedLog("/work/ends.log"), [f"ascend:{n}" for n in range(8)]

    def report(second, is_busy):
        load = {"power_w": 400, "utilization_pct": 95, "processes": (CardProcess(100),)}
        cards = [card(n, **(load if is_busy else {"power_w": 80, "utilization_pct": 0})) for n in range(8)]
        for name, nodes in agents.items():
            for agent in nodes:
                agent.report(
                    *cards, time_ms=start + 1000 * second, facts=job_on(name, slots) if is_busy else {"jobs": []}
                )

    report(0, True)
    eventually(lambda: server.get("/ui/fleet")["totals"]["held"] >= 80)
    for second in (40, 80, 120):
        report(second, True)
    text = steps(1, 30) + INTERRUPT
    parcel = log.parcel(text, start + 121_000, writers=(Writer(100, 1, tuple(slots)),), is_last=True)
    agents["ends"][0].backlog([agents["ends"][0].pack(time_ms=start + 121_000, parcels=[parcel])])
    eventually(lambda: run_where(server, log.path))
    for second in (123, 129):
        report(second, False)
    eventually(lambda: told(chat, "dies"))
    settle(server, agents["ends"][1])
    (alert,) = alerts_of(server, "dies3")
    assert (alert["rule"], alert["severity"], len(alert["places"])) == ("power-drop", "critical", 64)
    assert len(told(chat, "dies")) == 1
    assert alerts_of(server, "ends0") == alerts_of(server, "ends1") == []


def test_a_held_card_is_idle_unless_it_is_being_profiled(server):
    agent, start = ScriptedAgent(server, "lazy"), now_ms() - 400_000
    cards = [
        card(0, utilization_pct=0, processes=(CardProcess(1),)),
        card(1, utilization_pct=0, processes=(CardProcess(2),)),
    ]
    facts = {**job_on("lazy", ["ascend:0", "ascend:1"]), "profiling": [2]}
    agent.report(*cards, time_ms=start, facts=facts)
    eventually(lambda: "lazy" in str(server.get("/ui/fleet")["cards"]["jobs"]))
    for minute in range(1, 7):
        agent.report(*cards, card(2, utilization_pct=0), time_ms=start + 60_000 * minute, facts=facts)
    settle(server, agent)
    assert [(one["rule"], one["device"]) for one in alerts_of(server, "lazy")] == [("idle", "0")]


def test_a_hung_driver_is_not_a_lost_card_and_a_silent_node_is_noticed_until_it_is_retired(server, page):
    agent = ScriptedAgent(server, "mute")
    agent.packer.interval_ms = 100
    for ago_s in (20, 0):
        reading = NodeReading(
            now_ms() - 1000 * ago_s, (Device("nvidia", 0),), sources=(SourceStatus("nvidia", "timeout"),)
        )
        packed = agent.packer.pack(reading, {}, [])
        agent.connection.report([packed.report], [packed.layout], packed.inventory)
    eventually(lambda: alerts_of(server, "mute", "node-silent"))
    assert {one["rule"] for one in alerts_of(server, "mute")} == {"driver-hung", "node-silent"}
    page.on("dialog", lambda dialog: dialog.accept())
    server.open(page, "/node?node=mute")
    page.click("#retire")
    page.wait_for_selector("#answer :text('No agent reports for mute')")
    eventually(lambda: not alerts_of(server, "mute", state="open"))
    assert "mute" not in server.get("/ui/fleet")["nodes"]["names"]
    agent.report(card())
    eventually(lambda: "mute" in server.get("/ui/fleet")["nodes"]["names"])
    assert server.request("POST", "/ui/node/retire?node=mute")[0] == 409


@pytest.mark.parametrize(
    ("node", "text", "rules"),
    [
        ("nan", steps(1, 40) + nan_steps(41, 60), ["nan-loss"]),
        ("diverged", steps(1, 100) + steps(101, 160, lambda step: 1 + (step - 100) / 2), ["divergence"]),
        ("crashed", steps(1, 40) + OUT_OF_MEMORY, ["crash"]),
        ("spike", steps(1, 40) + steps(41, 41, lambda _: 9) + steps(42, 80), []),
        ("cancelled", steps(1, 40) + "xpulse run: exit status -15\n", []),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_training(server, node, text, rules):
    log, agent = ScriptedLog(f"/work/{node}.log"), ScriptedAgent(server, node)
    agent.report(card(), parcels=[log.parcel(text, now_ms(), is_last=node in ("crashed", "cancelled"))])
    eventually(lambda: run_where(server, log.path))
    settle(server, agent)
    assert [one["rule"] for one in alerts_of(server, node)] == rules


def test_a_crash_in_a_shared_log_is_put_on_the_node_of_its_rank(server):
    log, began, slots = ScriptedLog("/shared/job.log"), now_ms() - 60_000, (card().slot,)
    agents = [ScriptedAgent(server, name) for name in ("sender", "crasher")]
    shares = [Share("slurm::77", "slurm", began, False, "two", members=(Member(7, began, slots, n),)) for n in (0, 1)]

    def report(rank, text=None):
        writers = (Writer(7, began, slots),)
        parcels = [] if text is None else [log.parcel(text, now_ms(), writers=writers, is_shared=True)]
        agents[rank].report(card(), facts={"jobs": [shares[rank]]}, parcels=parcels)

    report(0), report(1)
    eventually(lambda: [job for job in server.get("/api/v1/jobs")["jobs"] if job["nodes"] == ["crasher", "sender"]])
    report(0, steps(1, 40)), report(1, "")
    report(0, "".join(f"[rank1]: {line}\n" for line in OUT_OF_MEMORY.splitlines()) + "exiting\n")
    (crash,) = eventually(lambda: alerts_of(server, "crasher", "crash") + alerts_of(server, "sender", "crash"))
    assert crash["node"] == "crasher"


def test_a_job_with_a_serious_alert_is_in_trouble_on_the_jobs_page(server, page):
    agent, facts = ScriptedAgent(server, "scorched"), job_on("scorching", [card().slot])
    agent.report(card(), facts=facts)
    eventually(lambda: [one for one in server.get("/api/v1/jobs")["jobs"] if one["name"] == "scorching"])
    agent.report(card(temperature_c=92), facts=facts)
    eventually(lambda: alerts_of(server, "scorched", "temperature"))
    server.open(page, "/jobs")
    assert "in trouble" in page.inner_text("#answer")
    page.locator("#jobs tr:has-text('scorching')").get_by_role("link", name="Serious alert").click()
    assert "92 °C" in page.inner_text("[data-verdict=unclear] h1")


def test_an_escalated_alert_is_marked_with_its_worst_reading_when_that_came(server):
    agent, began = ScriptedAgent(server, "warming"), now_ms() - 60_000
    agent.report(card(temperature_c=86), time_ms=began)
    eventually(lambda: alerts_of(server, "warming"))
    agent.report(card(temperature_c=93))
    eventually(lambda: alerts_of(server, "warming")[0]["severity"] == "critical")
    asked = {"node": "warming", "metrics": "temperature_c", "start": began - 1, "end": now_ms() + 60_000}
    first, worst = server.get("/ui/history", **asked)["marks"]
    assert (first["severity"], first["time_ms"]) == ("warning", began)
    assert (worst["severity"], worst["label"]["en"]) == ("critical", "Temperature reached 93 °C")
    assert worst["time_ms"] > began + 50_000


def test_a_stall_ends_with_the_next_step(server):
    log, agent, writers = ScriptedLog("/work/stuck.log"), ScriptedAgent(server, "stuck"), (Writer(7, 1, ("ascend:0",)),)

    def stalls(state):
        agent.report(card(utilization_pct=0))
        return alerts_of(server, "stuck", "stall", state=state)

    agent.report(card(), parcels=[log.parcel(steps(1, 40), now_ms() - 60_000, writers=writers)])
    assert eventually(lambda: stalls("open"))[0]["title"] == "Training has stalled at step 40"
    agent.report(card(), parcels=[log.parcel(steps(41, 42), now_ms(), writers=writers)])
    eventually(lambda: stalls("ended"))


def test_the_page_shows_a_failing_receiver_and_acknowledges_and_silences(server, chat, page):
    name = "<b>n&1</b>"
    chat.reply = (200, '{"errcode": 310000, "errmsg": "keywords not in content"}')
    ScriptedAgent(server, name).report(card(3, temperature_c=93))
    server.open(page, "/alerts")
    assert "Emergency" in page.inner_text("#unheard") and "Critical" not in page.inner_text("#unheard")
    page.locator("#receivers").get_by_text("keywords not in content").wait_for()
    chat.reply = (200, "")
    assert name in str(server.get("/ui/fleet")["verdicts"])
    incident = page.locator("#open article", has_text=name)
    incident.get_by_role("button", name="Acknowledge").click()
    incident.get_by_text("Acknowledged").wait_for()
    assert alerts_of(server, name)[0]["acknowledged"]
    incident.get_by_role("button", name="Silence…").click()
    page.fill("dialog [name=reason]", "new fans")
    page.click("dialog .primary")
    incident.get_by_text("Silenced").wait_for()
    page.locator("#silences tr", has_text="new fans").get_by_role("button", name="Lift").click()
    incident.get_by_role("button", name="Silence…").wait_for()
    page.get_by_role("button", name="Send a test").click()
    eventually(lambda: [one for one in chat.at("/chat") if one["kind"] == "test"], timeout=120)


def test_only_an_operator_acts_and_bad_requests_are_explained(server):
    assert server.request("POST", "/ui/alerts/silences", {"minutes": 5}, token=None)[0] == 401
    status, body = server.request("POST", "/ui/alerts/silences", {"minutes": -5})
    assert status == 400 and b"minutes" in body
    assert server.request("POST", "/ui/alerts/incidents/none/acknowledge")[0] == 404
    assert server.request("GET", "/api/v1/alerts?state=maybe")[0] == 400
