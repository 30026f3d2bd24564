"""Folds pending tallies into the five-minute and hourly tiers. It can be killed at any point and run again."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from xpulse.model.catalogue import Message
from xpulse.store.samples.chunks import decode_chunk
from xpulse.store.samples.periods import Period, batches
from xpulse.store.samples.series import DAY_MS, HOUR_MS, WINDOW_MS
from xpulse.store.samples.summaries import Summary, coarsen, decode_summary, encode_summary, join
from xpulse.store.samples.tallies import decode_tally, encode_tally, summaries_of, tally_of
from xpulse.store.samples.tiers import TierWriter

_NODES_PER_COMMIT = 20


def fold(writer: TierWriter, pending: Sequence[Period]) -> list[Message]:
    """`pending` is in order of time. Returns any repairs made on the way."""
    for day, periods in groupby(pending, key=lambda hour: hour.start_ms // DAY_MS):
        hours = list(periods)
        for nodes in batches(sorted({node for hour in hours for node in writer.nodes(hour)}), _NODES_PER_COMMIT):
            pieces = sorted(piece for hour in hours for piece in writer.read(hour, nodes))
            found = [
                (node, summary)
                for node, own in groupby(pieces, key=lambda piece: piece[0])
                for summary in summaries_of(decode_tally(start_ms, content) for _, start_ms, content in own)
            ]
            store_summaries(writer, day * DAY_MS, WINDOW_MS, found)
        for hour in hours:
            hour.drop()
    return writer.repairs


def store_summaries(writer: TierWriter, day_ms: int, step_ms: int, found: Iterable[tuple[str, Summary]]) -> None:
    """Joins each node's summaries of that day with what is there, and passes five minutes on to their hours."""
    day = writer.tiers.rollups[step_ms].at(day_ms)
    parts: dict[tuple[str, str], list[Summary]] = {}
    for node, summary in found:
        parts.setdefault((node, summary.metric), []).append(summary)
    for node, metric, content in writer.read(day, {node for node, _ in parts}):
        if (node, metric) in parts:
            parts[node, metric].insert(0, decode_summary(content, metric, day_ms, step_ms))
    joined = [(node, join(summaries)) for (node, _), summaries in parts.items()]
    writer.write(day, [(node, summary.metric, encode_summary(summary, step_ms)) for node, summary in joined])
    if step_ms == WINDOW_MS:
        store_summaries(writer, day_ms, HOUR_MS, ((node, coarsen(summary, HOUR_MS)) for node, summary in joined))


def redo(writer: TierWriter, marker: Path) -> list[Message]:
    """Tallies an hour's chunks again, after a repair."""
    chunks, pending = (tier.at(int(marker.stem)) for tier in (writer.tiers.chunks, writer.tiers.pending))
    for nodes in batches(writer.nodes(chunks), _NODES_PER_COMMIT):
        tallies = ((node, tally_of(start, decode_chunk(chunk))) for node, start, chunk in writer.read(chunks, nodes))
        writer.write(pending, [(node, tally.start_ms, encode_tally(tally)) for node, tally in tallies])
    marker.unlink()
    return fold(writer, [pending])
