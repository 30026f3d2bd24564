"""Keeps the windows around incidents when the samples beside them expire."""

from collections.abc import Collection

from xpulse.model.catalogue import Message
from xpulse.store.samples.blocks import merge
from xpulse.store.samples.chunks import decode_chunk, encode_chunk
from xpulse.store.samples.periods import Period, batches
from xpulse.store.samples.series import HOUR_MS, WINDOW_MS, Retention
from xpulse.store.samples.tiers import Tiers, TierWriter


def mark_incident(writer: TierWriter, nodes: Collection[str], start_ms: int, end_ms: int) -> None:
    """An empty piece for each window, which `rescue_incidents` fills."""
    windows = range(start_ms // WINDOW_MS * WINDOW_MS, end_ms + 1, WINDOW_MS)
    for hour in range(start_ms // HOUR_MS, end_ms // HOUR_MS + 1):
        marks = [(node, window, b"") for node in nodes for window in windows if window // HOUR_MS == hour]
        writer.write(writer.tiers.incidents.at(hour * HOUR_MS), marks, replace=False)


def rescue_incidents(writer: TierWriter, chunks: Period) -> list[Message]:
    """Copies the marked windows out of an hour of chunks. Returns any repairs made on the way."""
    incidents = writer.tiers.incidents.at(chunks.start_ms)
    for nodes in batches(writer.nodes(incidents), 50):
        marked = {(node, start_ms): chunk for node, start_ms, chunk in writer.read(incidents, nodes)}
        rescued = [
            (node, start_ms, encode_chunk(merge([decode_chunk(held), decode_chunk(chunk)])) if held else chunk)
            for node, start_ms, chunk in writer.read(chunks, nodes)
            if (held := marked.get((node, start_ms))) is not None
        ]
        writer.write(incidents, rescued)
    return writer.repairs


def expired_incidents(tiers: Tiers, retention: Retention) -> list[Period]:
    """The oldest also go while they pass their cap, but not marks that still wait for their samples."""
    expired = tiers.incidents.expired(retention.incidents_ms)
    sizes = {hour: hour.size() for hour in tiers.incidents.between() if hour not in expired}
    excess = sum(sizes.values()) - retention.incidents_cap_bytes
    for hour, size in sizes.items():
        if excess > 0 and hour.start_ms < retention.raw_ms and tiers.chunks.at(hour.start_ms).written_ms() is None:
            expired.append(hour)
            excess -= size
    return expired
