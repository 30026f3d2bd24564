"""Seals against VictoriaMetrics: reads back what it should hold, sends what it lacks, and makes the rollups."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from xpulse.model.catalogue import Message
from xpulse.store.samples.blocks import lacking, merge, windows_of
from xpulse.store.samples.period_files import mended
from xpulse.store.samples.periods import Period, batches
from xpulse.store.samples.sealing import Blocks, Windows, after, hours_of, read_windows, write_tallies, write_windows
from xpulse.store.samples.series import DAY_MS, WINDOW_MS
from xpulse.store.samples.tiers import TierWriter
from xpulse.store.samples.victoria.client import Victoria
from xpulse.store.samples.victoria.series import fetch, send

_NODES_AT_ONCE = 20  # VictoriaMetrics looks up that many alternatives without a scan


@dataclass(frozen=True)
class Confirming:
    """A Store. Windows that the engine may not take, or would not be asked for, become chunks as well."""

    engine: Victoria
    names: Mapping[str, str]
    horizon_ms: int
    may_confirm: bool = True  # False while what the engine shows may still be in its memory only
    keeps_lacking: bool = False

    def __call__(self, writer: TierWriter, nodes: Blocks) -> bool:
        is_safe = self.may_confirm
        for hour_ms, windows in hours_of(nodes, _NODES_AT_ONCE):
            is_safe &= self._confirm(writer, hour_ms, windows)
        return is_safe

    def _confirm(self, writer: TierWriter, hour_ms: int, windows: Windows) -> bool:
        chunks, incidents = writer.tiers.chunks.at(hour_ms), writer.tiers.incidents.at(hour_ms)
        held, stored = _fetch_windows(self.engine, windows), read_windows(writer, chunks, windows)
        whole = after(held, windows)
        whole = after(stored, whole) if stored else whole
        gaps = {
            key: gap for key, block in whole.items() if (gap := lacking(block, [held[key]] if key in held else [])).keys
        }
        send(self.engine, ((node, gap) for (node, _), gap in gaps.items()), self.names)
        is_outside = not self.horizon_ms <= hour_ms < writer.now_ms + DAY_MS  # it drops what is two days ahead
        kept = {key for key in whole if is_outside or key in stored or (self.keeps_lacking and key in gaps)}
        write_windows(writer, chunks, {key: whole[key] for key in kept})
        write_tallies(writer, hour_ms, whole)
        if whole and (rescued := read_windows(writer, incidents, whole)):  # these came after their window's rescue
            write_windows(writer, incidents, after(whole, rescued))
        return gaps.keys() <= kept


def rescue_from(engine: Victoria, writer: TierWriter, hours: list[Period], before_ms: int) -> list[Message]:
    """Fills the incidents' marks, well before the engine's own retention drops their samples."""
    for hour in hours:
        marks = sorted(key for key in mended(hour.empty_pieces, writer.repair) if key[1] < before_ms)
        for some in batches(marks, _NODES_AT_ONCE):
            write_windows(writer, hour, _fetch_windows(engine, some))
    return writer.repairs


def _fetch_windows(engine: Victoria, keys: Iterable[tuple[str, int]]) -> Windows:
    wanted = set(keys)
    starts = [start_ms for _, start_ms in wanted]
    found = fetch(engine, {node for node, _ in wanted}, None, min(starts), max(starts) + WINDOW_MS)
    windows = (((node, start_ms), block) for node, blocks in found.items() for start_ms, block in windows_of(blocks))
    return {key: merge([block]) for key, block in windows if key in wanted}
