"""`up` and a server of 200 simulated nodes for an hour, on a wall clock that runs 40 times too fast.

So the hour holds 40 hours of sealing, rolling up, expiry and archiving. The clock also steps two hours each way, and
crosses New York's change to summer time. BENCH_MINUTES makes a shorter trial, which proves nothing about growth,
and BENCH_NODES another fleet.
"""

import asyncio
import contextlib
import json
import os
import runpy
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import uvloop

from benchmarks.bench_fleet import hour_of
from benchmarks.fleet_load import Link, agents_of, bytes_in, inline, now_ms
from benchmarks.scorecard import Scorecard
from tests.standins.drivers import Nvml
from tests.support.services import Service
from xpulse.formats.readings_csv import CsvReadings
from xpulse.model.problems import Problems
from xpulse.store.onlooker import known_nodes, reader_of
from xpulse.store.samples.embedded import EmbeddedSamples
from xpulse.store.samples.series import HOUR_MS
from xpulse.store.samples.tiers import Tiers

NODES, SECONDS = int(os.environ.get("BENCH_NODES", 200)), float(os.environ.get("BENCH_MINUTES", 60)) * 60
CLOCK = Path(__file__).with_name("fast_clock")
BEGINS_S = 1_804_975_200  # 2027-03-13 22:00 UTC, nine hours before the change
RATE, STEPS = 40, [(300, 7200), (480, -7200)]  # at real seconds, by seconds
DAY_S = 86_400 / RATE
LIFETIMES = {"RAW_HOURS": 4, "FIVE_MINUTE_DAYS": 0.1, "HOURLY_DAYS": 0.2, "RECORDS_DAYS": 0.2, "LOGS_DAYS": 0.2}
GROWTH = {"memory, MiB": 1.1, "open files": 1.1, "threads": 1.1, "disk but for the archive, MB": 1.2}


def state_of(service, folder):
    """Workers come and go, so only the processes that stay are counted."""
    parent = psutil.Process(service.process.pid)
    with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
        lasting = [
            one for one in (parent, *parent.children(recursive=True)) if "workers" not in " ".join(one.cmdline())
        ]
        own = [(one.memory_info().rss / 2**20, one.num_fds(), one.num_threads()) for one in lasting]
        return [*np.sum(own, axis=0), (bytes_in(folder) - bytes_in(folder / "archive")) / 1e6]
    return [np.nan] * len(GROWTH)


async def soak(services, agents, failures):
    began, states = time.monotonic(), {name: [] for name in services}
    fleet = services["fleet"][0]

    async def report(agent):
        with contextlib.closing(Link(fleet.port, fleet.token)) as link:
            for at in range(len(agent.times)):
                await asyncio.sleep(began + 3 * (at + agent.node.index / NODES) - time.monotonic())
                agent.times[at] = now_ms()
                failures["reports"] += not await agent.report(link, at)

    async def look():
        for turn in range(10**9):
            await asyncio.sleep(10)
            for name, (service, folder) in services.items():
                states[name].append([time.monotonic() - began, *state_of(service, folder)])
                node = agents[turn % NODES].node.name if service is fleet else "gpu1"
                with contextlib.closing(Link(service.port, service.token)) as link:
                    for path in ("/ui/fleet", "/ui/fleet/day", "/ui/alerts", f"/ui/node?node={node}", hour_of(node)):
                        failures["pages"] += (await link.request("GET", path))[0] != 200

    looking = asyncio.create_task(look())
    await asyncio.gather(*map(report, agents))
    looking.cancel()
    return {name: np.array(rows) for name, rows in states.items()}


def counted(folder, metric="cpu_pct"):
    """By node, the samples of one series that the hourly rollups and the archive account for."""
    with contextlib.closing(EmbeddedSamples(Tiers(folder), Problems())) as samples:
        samples.maintain(now_ms(), inline)  # a window that is partly sealed counts as its larger part
    names, counts = {record.key: record.name for record in known_nodes(folder)}, Counter()
    for series in reader_of(folder, names, Problems()).read(names, [metric], 0, 2**42, HOUR_MS):
        counts[names[series.node]] += int(series.counts.sum())
    for reading in (one for path in folder.glob("archive/*.csv.gz") for one in CsvReadings(path)):
        counts[reading.node] += int(reading.spreads.get(metric, {}).get("count", 0))
    return counts


def main():
    card, failures = Scorecard(), Counter()
    os.environ |= {"FAST_CLOCK": json.dumps([time.time(), BEGINS_S, RATE, STEPS]), "TZ": "America/New_York"}
    runpy.run_path(str(CLOCK / "sitecustomize.py"))
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        nvml, folders = Nvml(Path(scratch, "driver"), cards=8), {name: Path(scratch, name) for name in ("up", "fleet")}
        env = {f"XPULSE_STORAGE_{name}": str(value) for name, value in LIFETIMES.items()}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(CLOCK), os.environ.get("PYTHONPATH")]))
        up = stack.enter_context(Service("up", "--data", folders["up"], "--node", "gpu1", env=nvml.environment | env))
        fleet = stack.enter_context(Service("server", "--data", folders["fleet"], env=env))
        agents = agents_of(NODES, now_ms(), int(SECONDS / 3), now_ms())
        services = {"up": (up, folders["up"]), "fleet": (fleet, folders["fleet"])}
        for name, rows in uvloop.run(soak(services, agents, failures)).items():
            # Rollups grow through each day, so the last minutes are set beside the same time of the day before.
            late = rows[rows[:, 0] > SECONDS - 360, 1:]
            early = rows[np.abs(rows[:, 0] - (max(SECONDS - DAY_S, 360) - 180)) < 180, 1:]
            for (what, limit), before, after in zip(
                GROWTH.items(), np.nanmedian(early, 0), np.nanmedian(late, 0), strict=True
            ):
                card.at_most(f"{name}: {what}: {before:,.1f} then {after:,.1f}", after / before, limit, "×")
            service = services[name][0]
            card.holds(f"{name}: no problem of its own at the end", service.get("/api/v1/status")["ok"])
            rules = Counter(one["rule"] for one in service.get("/api/v1/alerts", limit=10_000)["alerts"])
            card.note(f"{name}: alerts still on record {dict(rules)}", rules.total())
            card.note(f"{name}: days archived", len(list(folders[name].glob("archive/*.csv.gz"))))
            print(service.output.partition("Ctrl+C stops it.\n")[2], end="")
        stack.close()
        counts = counted(folders["fleet"])
    missing = sum(abs(len(agent.acknowledged) - counts[agent.node.name]) for agent in agents)
    card.at_most(f"of {counts.total():,} reports, missing or doubled in rollups and archive", missing, 0)
    for what, count in failures.items():
        card.at_most(f"failed requests: {what}", count, 0)
    card.finish()


if __name__ == "__main__":
    main()
