"""What a node costs on VictoriaMetrics and PostgreSQL, and what 100,000 cards would.

One server takes 500 simulated nodes, and a second takes 10 and follows the rest. Seven minutes hold one head's
confirmation. Then a server, VictoriaMetrics and PostgreSQL are killed in turn, with the load still on.
Last, one server follows 11,500 nodes, whose twelve servers are played by this process.

    python -m benchmarks.bench_engines [shares] [following]
"""

import asyncio
import contextlib
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import uvloop

from benchmarks.fleet_load import Link, agents_of, bytes_in, count_faults, now_ms
from benchmarks.scorecard import Scorecard
from tests.engines.fleet import Fleet, confirm_heads
from tests.support.engines import PostgreSQL, VictoriaMetrics
from xpulse.formats import wire
from xpulse.model.problems import Problems
from xpulse.server.bulletins import Poster
from xpulse.server.listening import listen
from xpulse.server.nodes import Latest, Nodes
from xpulse.server.peers import EVERY_S
from xpulse.simulation.fleet import INTERVAL_MS
from xpulse.store.postgres import Postgres
from xpulse.store.records.nodes import NodeRecord
from xpulse.store.records.postgres import PostgresRecords
from xpulse.store.records.servers import ServerRecord, check_in
from xpulse.store.samples.series import Columns

NODES, FEW = int(os.environ.get("BENCH_NODES", 500)), 10
STEADY_S = float(os.environ.get("BENCH_MINUTES", 7)) * 60
IDLE_S, JOINING_S, KILLING_S = 15, 30, 60
PROJECTED_NODES, PER_SERVER = 12_500, 1000


def used(pid):
    """CPU seconds, with those of children that have ended; and the MiB of the process itself."""
    parent, cpu_s = psutil.Process(pid), 0
    for process in (parent, *parent.children()):
        with contextlib.suppress(psutil.NoSuchProcess):
            cpu_s += sum(process.cpu_times()[:4])
    return cpu_s, parent.memory_info().rss / 2**20


async def costs_over(seconds, parts):
    """For each part, its percent of a core and its MiB at the end."""
    before, began = np.array([used(part.process.pid) for part in parts]), time.monotonic()
    await asyncio.sleep(seconds)
    after = np.array([used(part.process.pid) for part in parts])
    return np.column_stack([100 * (after - before)[:, 0] / (time.monotonic() - began), after[:, 1]])


async def report(agent, server, waits):
    with contextlib.closing(Link(server.port, server.token)) as link:
        for at, due_ms in enumerate(agent.times.tolist()):
            await asyncio.sleep(due_ms / 1000 - time.time())
            if await agent.report(link, at):
                waits.append((due_ms, time.time() - due_ms / 1000))


async def trial(fleet, stack, victoria, postgres, card):
    busy, quiet = (stack.enter_context(fleet.server(name)) for name in ("busy", "quiet"))
    parts = [busy, quiet, victoria, postgres]
    await asyncio.sleep(5)
    idle = await costs_over(IDLE_S, parts)
    reports, waits = int((JOINING_S + STEADY_S + KILLING_S) * 1000 / INTERVAL_MS), []
    agents = agents_of(NODES + FEW, now_ms() + 3000, reports, now_ms())
    load = asyncio.gather(*(report(one, busy if at < NODES else quiet, waits) for at, one in enumerate(agents)))
    await asyncio.sleep(JOINING_S)
    steady_ms, loaded = now_ms(), await costs_over(STEADY_S, parts)
    steady = [wait_s for due_ms, wait_s in waits if due_ms > steady_ms]
    card.at_most("acknowledgement, p99", 1000 * np.quantile(steady, 0.99), 250, "ms")
    with contextlib.closing(Link(quiet.port, quiet.token)) as link:
        began = time.monotonic()
        status, _ = await link.request("GET", f"/api/v1/series?metric=power_w&node={agents[0].node.name}")
        card.holds("the second server shows the first one's node", status == 200)
        card.note("  in", time.monotonic() - began, "s")

    def kill_in_turn():
        busy.kill()
        again = stack.enter_context(fleet.server("busy", port=busy.port))
        for engine in (victoria, postgres):
            time.sleep(10)
            engine.kill()
            time.sleep(5)
            engine.start()
        return again

    busy = await asyncio.to_thread(kill_in_turn)
    await load
    for server in (busy, quiet):
        server.kill()
    return agents, idle, loaded


def shares(card, scratch, stack, victoria, postgres):
    agents, idle, loaded = uvloop.run(trial(Fleet(scratch, victoria, postgres), stack, victoria, postgres, card))
    for name in ("busy", "quiet"):
        confirm_heads(scratch / name, victoria)
    total, lost, doubled = count_faults(scratch / "quiet", agents)
    card.at_most(f"lost or doubled in the engines, of {total:,} samples, after three kills", lost + doubled, 0)
    victoria.get("/internal/force_merge")
    time.sleep(10)
    sample_bytes = sum(bytes_in(victoria.folder / "data" / "data" / size) for size in ("small", "big")) / total
    # The first server has NODES of its own and follows FEW, and the second the other way round.
    own, followed = np.linalg.solve([[NODES, FEW], [FEW, NODES]], (loaded - idle)[:2])
    in_victoria, in_postgres = (loaded - idle)[2:] / (NODES + FEW)
    costs = {
        "its server": own,
        "each other server": followed,
        "VictoriaMetrics": in_victoria,
        "PostgreSQL": in_postgres,
    }
    card.note("an idle server", idle[0, 0], "% of a core")
    for where, (cpu_pct, mib) in costs.items():
        card.note(f"1,000 nodes cost {where}", 1000 * cpu_pct, "% of a core")
        if where != "PostgreSQL":  # whose memory is what it is set to
            card.note("  and", 1000 * mib, "MiB")
    card.note("VictoriaMetrics's samples on disk", sample_bytes, "B/sample")
    per_day = PROJECTED_NODES * len(agents[0].recording.keys) * 86_400_000 / INTERVAL_MS
    card.note("projected for 100,000 cards: VictoriaMetrics", PROJECTED_NODES * in_victoria[0] / 100, "cores")
    card.note("  and a day of its samples", per_day * sample_bytes / 1e9, "GB")
    card.note("  PostgreSQL", PROJECTED_NODES * in_postgres[0] / 100, "cores")


def following(card, scratch, stack, victoria, postgres):
    """Their present alone: they have no history and no jobs."""
    fleet, agents = Fleet(scratch, victoria, postgres), agents_of(PROJECTED_NODES - PER_SERVER, now_ms(), 1)
    server = stack.enter_context(fleet.server("follower"))
    records = stack.enter_context(contextlib.closing(PostgresRecords(Postgres(fleet.records), Problems(), "player")))
    played, reporting = {f"peer{number}": Nodes() for number in range(12)}, []
    for agent, nodes in zip(agents, itertools.cycle(played.values())):
        name, columns = agent.node.name, Columns(agent.definitions[0])
        report = wire.Report(agent.id, 0, 0, columns.digest, agent.recording.scaled[:, 0].astype(int).tolist())
        reporting.append(
            (nodes.add(NodeRecord(agent.id, name, name, agent.id, "", 0, agent.definitions[1])), report, columns)
        )
    posters = {share: Poster(nodes, share) for share, nodes in played.items()}

    def play(seconds):
        for turn in range(round(seconds / EVERY_S)):
            began = time.monotonic()
            for node, report, columns in reporting[turn % 2 :: 2]:
                node.record.last_seen_ms, node.latest = now_ms(), Latest(report, columns, began, 0)
            for share, poster in posters.items():
                with records.writing() as connection:
                    check_in(connection, ServerRecord(share, share, ""))
                    poster.post(connection)
            time.sleep(max(0, began + EVERY_S - time.monotonic()))

    play(21)
    before, began = used(server.process.pid), time.monotonic()
    play(60)
    cpu_s, mib = used(server.process.pid)
    card.note(
        f"following {len(agents):,} nodes costs a server",
        100 * (cpu_s - before[0]) / (time.monotonic() - began),
        "% of a core",
    )
    card.note("  and it takes", mib, "MiB")
    began, page = time.monotonic(), server.get("/ui/fleet")
    card.note("  its fleet's page", time.monotonic() - began, "s")
    card.holds("  which shows them all reporting", page["nodes"]["silent"] == [False] * len(agents))


def main():
    card = Scorecard()
    listen("127.0.0.1", 0).close()  # which raises this process's limit of open files
    for part in (one for one in (shares, following) if one.__name__ in sys.argv or len(sys.argv) == 1):
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            part(card, scratch, stack, *map(stack.enter_context, (VictoriaMetrics(), PostgreSQL(is_durable=True))))
    card.finish()


if __name__ == "__main__":
    main()
