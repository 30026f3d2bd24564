"""Fills a data folder with history, through the store's own sealing and folding."""

import contextlib
import os

from benchmarks.fleet_load import Recording
from xpulse.model.problems import Problems
from xpulse.simulation.fleet import INTERVAL_MS
from xpulse.store.records.embedded import EmbeddedRecords
from xpulse.store.records.nodes import NodeRecord, save_node
from xpulse.store.samples.folding import fold
from xpulse.store.samples.periods import batches
from xpulse.store.samples.sealing import store_blocks
from xpulse.store.samples.series import HOUR_MS
from xpulse.store.samples.tiers import Tiers, TierWriter


def register(folder, agents, now_ms):
    """Each node's key is its agent's id."""
    folder.mkdir(exist_ok=True)
    with contextlib.closing(EmbeddedRecords(folder, Problems())) as records, records.writing() as connection:
        for agent in agents:
            name = agent.node.name
            save_node(connection, NodeRecord(agent.id, name, name, agent.id, "simulated", now_ms, agent.definitions[1]))


def write_history(folder, agents, start_ms, end_ms, folded_until_ms):
    (tiers := Tiers(folder)).create()
    writer = TierWriter(tiers, end_ms)
    for first in range(start_ms, end_ms, 6 * HOUR_MS):
        count = min(6 * HOUR_MS, end_ms - first) // INTERVAL_MS
        store_blocks(writer, [(agent.id, [Recording(agent.node, first, count).block()]) for agent in agents if count])
    fold(writer, tiers.pending.between(0, folded_until_ms - HOUR_MS + 1))


def copy_history(source, folder, originals, agents, now_ms):
    """Gives each agent the history of the original of its kind. Making a whole fleet's would take 20 minutes."""
    (tiers := Tiers(folder)).create()
    for name, tier in tiers.by_name.items():
        for period in Tiers(source).by_name[name].between():
            pieces = [period.read([original.id]) for original in originals]
            for batch in batches(enumerate(agents), 200):
                copies = [(agent.id, *piece[1:]) for at, agent in batch for piece in pieces[at % len(pieces)]]
                tier.at(period.start_ms).write(copies, now_ms)
    backdate(folder, now_ms)


def backdate(folder, now_ms):
    """As if each file had been written in its own time."""
    tiers = Tiers(folder)
    for tier in (tiers.chunks, tiers.five_minute, tiers.hourly):
        for period in tier.between():
            os.utime(period.path, (min(now_ms, period.start_ms + tier.period_ms) / 1000,) * 2)
