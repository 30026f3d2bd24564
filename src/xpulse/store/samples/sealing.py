"""Turns a head file into chunks and their tallies. It can be killed at any point and run again."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from xpulse.model.catalogue import Message
from xpulse.store.samples.blocks import Block, merge, windows_of
from xpulse.store.samples.chunks import decode_chunk, encode_chunk
from xpulse.store.samples.head import HeadReader
from xpulse.store.samples.periods import Period, batches
from xpulse.store.samples.recent import RecentSamples
from xpulse.store.samples.series import HOUR_MS, Columns
from xpulse.store.samples.tallies import encode_tally, tally_of
from xpulse.store.samples.tiers import TierWriter

Blocks = Iterable[tuple[str, list[Block]]]  # by node
Windows = dict[tuple[str, int], Block]  # by node and start, all of one hour
Store = Callable[[TierWriter, Blocks], bool]  # says whether they are now safe without the head
_NODES_PER_COMMIT = 50


@dataclass(frozen=True)
class Sealed:
    is_safe: bool
    was_whole: bool
    repairs: list[Message]


def seal(writer: TierWriter, head: Path, definitions: list[bytes], store: Store) -> Sealed:
    """`definitions` stand in for damaged layouts."""
    reader = HeadReader(head, {columns.digest: columns for columns in map(Columns, definitions)})
    samples = RecentSamples()
    samples.add(reader)
    is_safe = store(writer, ((node, samples.blocks(node)) for node in samples.nodes()))
    return Sealed(is_safe, reader.is_whole, writer.repairs)


def store_blocks(writer: TierWriter, nodes: Blocks) -> bool:
    """Merges each node's blocks with what is there."""
    for hour_ms, windows in hours_of(nodes, _NODES_PER_COMMIT):
        hour = writer.tiers.chunks.at(hour_ms)
        merged = after(read_windows(writer, hour, windows), windows)
        write_windows(writer, hour, merged)
        write_tallies(writer, hour_ms, merged)
    return True


def hours_of(nodes: Blocks, nodes_at_once: int) -> Iterator[tuple[int, Windows]]:
    for batch in batches(nodes, nodes_at_once):
        hours: dict[int, Windows] = {}
        for node, blocks in batch:
            for start_ms, block in windows_of(blocks):
                hours.setdefault(start_ms // HOUR_MS * HOUR_MS, {})[node, start_ms] = block
        yield from hours.items()


def after(earlier: Windows, windows: Windows) -> Windows:
    """Each of `windows` that has a value, merged with what came before it."""
    merged = {key: merge([earlier[key], block] if key in earlier else [block]) for key, block in windows.items()}
    return {key: block for key, block in merged.items() if block.keys}


def read_windows(writer: TierWriter, hour: Period, wanted: Windows) -> Windows:
    starts = [start_ms for _, start_ms in wanted]
    pieces = writer.read(hour, {node for node, _ in wanted}, range(min(starts), max(starts) + 1))
    return {(node, start): decode_chunk(chunk) for node, start, chunk in pieces if chunk and (node, start) in wanted}


def write_windows(writer: TierWriter, hour: Period, windows: Windows) -> None:
    writer.write(hour, [(*key, encode_chunk(block)) for key, block in windows.items()])


def write_tallies(writer: TierWriter, hour_ms: int, windows: Windows) -> None:
    tallies = [(node, start, encode_tally(tally_of(start, block))) for (node, start), block in windows.items()]
    writer.write(writer.tiers.own_pending.at(hour_ms), tallies)
