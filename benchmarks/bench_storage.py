"""Bytes and CPU for each sample beside Prometheus, and the disk that one node's whole history takes."""

import asyncio
import contextlib
import shutil
import tempfile
import time
from pathlib import Path

import psutil
import uvloop

from benchmarks.fleet_load import Agent, Link, Recording, agents_of, bytes_in, count_faults, inline, now_ms
from benchmarks.preloading import backdate, register, write_history
from benchmarks.prometheus_peer import Prometheus, labels_of
from benchmarks.scorecard import Scorecard, program
from tests.support.commands import SHARED, xpulse_json
from tests.support.services import Service
from xpulse.formats.readings_csv import CsvReadings
from xpulse.model.problems import Problems
from xpulse.settings.storage import StorageSettings
from xpulse.simulation.fleet import build_fleet
from xpulse.store.ageing import Ageing
from xpulse.store.samples.embedded import EmbeddedSamples
from xpulse.store.samples.series import DAY_MS, HOUR_MS
from xpulse.store.samples.tiers import Tiers

NODES, REPORTS = 50, 600


async def feed_xpulse(server, agents):
    async def feed(agent):
        with contextlib.closing(Link(server.port, server.token)) as link:
            for at in range(REPORTS):
                assert await agent.report(link, at)

    await asyncio.gather(*map(feed, agents))


async def feed_prometheus(prometheus, agents):
    """One request for each report, as ours. Its times have no jitter, as when it scrapes, which halves its bytes."""

    async def feed(agent):
        labels = [labels_of(agent.node.name, *key) for key in agent.recording.keys]
        with contextlib.closing(Link(prometheus.port)) as link:
            for time_ms, row in zip(agent.recording.times.tolist(), agent.recording.values.T, strict=True):
                samples = ([(time_ms, value)] for value in row.tolist())
                await prometheus.write(link, zip(labels, samples, strict=True))

    await asyncio.gather(*map(feed, agents))
    return await prometheus.compact()


def simulated_fleet(card, scratch):
    start_ms = now_ms() // HOUR_MS * HOUR_MS - 2 * HOUR_MS
    agents = [Agent(node, Recording(node, start_ms, REPORTS)) for node in build_fleet(NODES, 0)]
    with Service("server", "--data", scratch / "fleet") as server:
        process = psutil.Process(server.process.pid)
        our_cpu_s = -sum(process.cpu_times()[:4])
        uvloop.run(feed_xpulse(server, agents))
        our_cpu_s += sum(process.cpu_times()[:4])
    our_cpu_s -= time.process_time()
    with contextlib.closing(EmbeddedSamples(Tiers(scratch / "fleet"), Problems())) as samples:
        samples.maintain(now_ms(), inline)  # seals what is left, and rolls it up
    our_cpu_s += time.process_time()
    total, lost, _ = count_faults(scratch / "fleet", agents)
    with contextlib.closing(Prometheus(scratch / "prometheus")) as prometheus:
        their_cpu_s = -prometheus.cpu_s()
        their_total, their_bytes = uvloop.run(feed_prometheus(prometheus, agents))
        their_cpu_s += prometheus.cpu_s()
    our_bytes = bytes_in(scratch / "fleet" / "chunks")
    card.holds(f"both hold the same {total:,} simulated samples", not lost and their_total == total)
    card.note("xpulse, whole files", our_bytes / total, "B/sample")
    card.note("Prometheus, chunks alone", their_bytes / total, "B/sample")
    card.at_most("bytes, to Prometheus's", our_bytes / their_bytes, 0.5, "×")
    card.note("xpulse: HTTP, sealing and rollups", our_cpu_s / total * 1e6, "µs/sample")
    card.note("Prometheus: remote write and compaction", their_cpu_s / total * 1e6, "µs/sample")
    card.at_most("CPU, to Prometheus's", our_cpu_s / their_cpu_s, 1, "×")


def real_recordings(card, scratch, paths):
    total = xpulse_json("import", "--data", scratch / "real", *paths, timeout=600)["samples"]
    series = {}
    for path in paths:
        readings = sorted(CsvReadings(path), key=lambda reading: reading.time_ms)
        shift_ms = now_ms() // DAY_MS * DAY_MS - 2 * DAY_MS - readings[0].time_ms  # it takes no old samples
        for reading in readings:
            for metric, value in reading.metrics.items():
                labels = labels_of(path.stem, metric, reading.device)
                series.setdefault(labels, {}).setdefault(reading.time_ms + shift_ms, value)

    async def feed(prometheus):
        with contextlib.closing(Link(prometheus.port)) as link:
            await prometheus.write(link, [(labels, samples.items()) for labels, samples in series.items()])
        return await prometheus.compact()

    with contextlib.closing(Prometheus(scratch / "prometheus-real")) as prometheus:
        their_total, their_bytes = uvloop.run(feed(prometheus))
    card.holds(f"both hold the same {total:,} samples of {len(paths)} real recordings", their_total == total)
    card.note("xpulse, whole files", bytes_in(scratch / "real" / "chunks") / total, "B/sample")
    card.note("Prometheus, chunks alone", their_bytes / total, "B/sample")


def one_node(card, folder):
    """Nine days are made sample by sample. The hourly files of the days before are copies of one of those."""
    end_ms, settings = now_ms(), StorageSettings()
    start_ms = (end_ms // DAY_MS - 8) * DAY_MS
    agents = agents_of(1, end_ms, 1)
    register(folder, agents, end_ms)
    write_history(folder, agents, start_ms, end_ms, end_ms)
    hourly = Tiers(folder).hourly
    for day in range(1, 85):
        shutil.copy(hourly.at(start_ms).path, hourly.at(start_ms - day * DAY_MS).path)
    backdate(folder, end_ms)
    with contextlib.closing(EmbeddedSamples(Tiers(folder), Problems())) as samples:
        samples.expire(Ageing(folder, end_ms).retention(settings), {}, end_ms, inline)
    card.holds("one busy node of 148 series keeps 90 days, and archives the rest", len(hourly.between()) == 91)
    for name in ("chunks", "five-minute", "hourly"):
        card.note(f"  {name}", bytes_in(folder / name) / 1e6, "MB")
    archive = list((folder / "archive").iterdir())
    card.note("  a day in the archive", bytes_in(folder / "archive") / len(archive) / 1e3, "kB")
    card.at_most(
        "its data folder, but for the archive", (bytes_in(folder) - bytes_in(folder / "archive")) / 1e6, 20, "MB"
    )


def main():
    card = Scorecard()
    with tempfile.TemporaryDirectory() as scratch:
        card.holds("Prometheus is installed", has_peer := bool(program("prometheus")))
        if has_peer:
            simulated_fleet(card, Path(scratch))
            if paths := sorted((SHARED / "data" / "telemetry").glob("*.csv")):
                real_recordings(card, Path(scratch), paths)
        one_node(card, Path(scratch, "node"))
    card.finish()


if __name__ == "__main__":
    main()
