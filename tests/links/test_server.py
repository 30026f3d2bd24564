import pytest

from tests.links.host import USED, nfs, port
from tests.links.records import timeout
from tests.runs.printing import OUT_OF_MEMORY, ScriptedLog, run_where, steps
from tests.standins.drivers import Nvml
from tests.support.commands import eventually
from tests.support.reporting import ScriptedAgent, card, now_ms
from tests.support.services import Service
from xpulse.agent.packing import Packer
from xpulse.formats.log_piece import Writer
from xpulse.model.jobs import Member, Share
from xpulse.model.links import FACT, Link, Paths, Trouble, Volume
from xpulse.model.readings import CardProcess, Measurement, NodeReading
from xpulse.sources.drivers.protocol import status_of


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    root = tmp_path_factory.mktemp("host")
    port(root)
    port(root, "mlx5_1", words=0)
    nfs(root)
    return root


@pytest.fixture(scope="module")
def up(host):
    env = {"XPULSE_AGENT_INTERVAL_S": "0.1", "XPULSE_SOURCES_HOST_ROOT": str(host)}
    env |= Nvml(host / "driver", cards=1).environment
    with Service("up", "--data", host / "data", "--node", "real", env=env) as service:
        yield service


def alerts(service, node, **query):
    found = service.get("/api/v1/alerts", node=node, **query)["alerts"]
    return {one["rule"]: one for one in found if one["rule"] in ("link", "mount-hung", "mount-slow")}


def patient_agent(service, node):
    """Its node does not fall silent while the test looks."""
    agent = ScriptedAgent(service, node)
    agent.packer = Packer(60_000)
    return agent


def report(agent, facts, *cards, measurements=(), sources=(), time_ms=None):
    packed = agent.packer.pack(NodeReading(time_ms or now_ms(), cards, (), measurements, sources), facts, [])
    agent.connection.report([packed.report], [packed.layout], packed.inventory)


def test_an_agent_reports_a_port_in_use_that_goes_down(up, host):
    eventually(lambda: up.get("/api/v1/series", metric="link_send_mib_s", node="real")["series"])
    port(host, "mlx5_1", words=0, is_up=False)
    port(host, words=USED, is_up=False)
    assert eventually(lambda: alerts(up, "real"))["link"]["title"] == "Link mlx5_0/1 on real went down"
    assert len(up.get("/api/v1/alerts", node="real", rule="link")["alerts"]) == 1


def test_mount_alerts_open_and_end(up):
    agent, slow = patient_agent(up, "reader"), Trouble("mount-slow-reads", params={"latency": 1200, "usual": 2.5})
    facts = {FACT: Paths(volumes=(Volume("/data", "nfs", "filer:/", troubles=(slow,)),))}
    report(agent, facts, card(), sources=(status_of("mounts", "timeout", "mount_hung", paths=["/home"]),))
    found = eventually(lambda: len(opened := alerts(up, "reader")) == 2 and opened)
    assert (found["mount-hung"]["severity"], found["mount-slow"]["severity"]) == ("critical", "warning")
    assert found["mount-slow"]["evidence"] == "A read takes 1,200 ms, against the usual 2.5 ms."
    report(agent, {FACT: "nonsense"}, card())
    eventually(lambda: len(alerts(up, "reader", state="ended")) == 2)


def test_an_error_in_a_shared_log_is_blamed_on_its_rank_s_node_and_not_on_the_sender(up):
    start, log, writers = now_ms() - 60_000, ScriptedLog("/shared/slurm-7.out"), (Writer(9, 1, ("ascend:0",)),)
    crash = "".join(f"[rank1]: {line}\n" for line in OUT_OF_MEMORY.splitlines())
    for rank, text in enumerate((steps(1, 9) + crash, "")):
        agent = patient_agent(up, f"sharing{rank}")
        job = Share("s", "slurm", start, name="sharing", world_size=2, members=(Member(9, 1, ("ascend:0",), rank),))
        report(agent, {"jobs": [job]}, card(utilization_pct=90, processes=(CardProcess(9),)))
        agent.backlog([agent.pack(parcels=[log.parcel(text, now_ms(), writers=writers, is_shared=True)])])
    eventually(lambda: (run := run_where(up, log.path, verdict="failed")) and len(run["processes"]) == 2)
    eventually(lambda: [one for one in up.get("/api/v1/jobs")["jobs"] if len(one["nodes"]) == 2])
    verdict = up.get("/api/v1/why", job="sharing")
    assert (verdict["cause"], verdict["node"]) == ("device-oom", "sharing1")


def test_the_pages_mark_the_odd_link_and_name_the_missing_rank(up, page):
    start, log = now_ms() - 60_000, ScriptedLog()
    agents = [patient_agent(up, f"n{rank}") for rank in range(3)]
    for second in (0, 30, 59):
        for rank, agent in enumerate(agents):
            job = Share("j", "slurm", start, name="big", world_size=3, members=(Member(9, 1, ("ascend:0",), rank),))
            links = (Link("mlx5_0/1", "infiniband", is_up=True), Link("mlx5_1/1", "infiniband", is_used=False))
            figures = {"link_send_mib_s": 2048, "link_retries_per_min": 900 * (rank == 2)}
            report(
                agent,
                {"jobs": [job], FACT: Paths(links, (Volume("/data", "nfs4", "filer:/", (9,)),))},
                card(utilization_pct=90, processes=(CardProcess(9),)),
                measurements=(
                    Measurement("port", "mlx5_0/1", figures),
                    Measurement("mount", "/data", {"mount_read_ms": 3.5}),
                ),
                time_ms=start + 1000 * second,
            )
    parcel = log.parcel(steps(1, 9) + timeout(0) + timeout(1), now_ms(), writers=(Writer(9, 1, ("ascend:0",)),))
    agents[0].backlog([agents[0].pack(parcels=[parcel])])
    eventually(lambda: run_where(up, log.path))
    (job,) = eventually(lambda: [one for one in up.get("/api/v1/jobs")["jobs"] if len(one["nodes"]) == 3])
    (during,) = eventually(lambda: up.get("/ui/links", node="n2", start=start + 1000, end=start + 5000)["links"])
    assert during == {"name": "mlx5_0/1", **figures}

    verdict = up.get("/api/v1/why", job=job["id"])
    assert (verdict["cause"], verdict["node"], verdict["ranks"]) == ("hang", "n2", [2])

    up.open(page, f"/jobs?id={job['id']}")
    assert page.inner_text("#links td.odd") == "▲ 900/min"
    assert "Link mlx5_0/1 retransmits more on n2" in page.inner_text("#links")
    assert "Rank 2 is PID 9 on n2" in page.inner_text("#collectives")
    page.click("#links tbody a:text('n2')")
    assert "2 GiB/s" in page.inner_text("#links tr:has-text('Up')")
    assert "Never in use: mlx5_1/1" in page.inner_text("#links")
    assert "3.5 ms" in page.inner_text("#storage tbody")
