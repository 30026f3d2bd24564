"""Imports on their way in. `xpulse import` leaves parts here, and whoever holds the data folder stores them."""

import contextlib
import os
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np

from xpulse.model.catalogue import Message
from xpulse.model.errors import XpulseError
from xpulse.store.samples.blocks import Block
from xpulse.store.samples.folding import store_summaries
from xpulse.store.samples.frames import compress, decompress
from xpulse.store.samples.periods import batches
from xpulse.store.samples.sealing import Store
from xpulse.store.samples.series import DAY_MS
from xpulse.store.samples.summaries import Summary
from xpulse.store.samples.tiers import TierWriter
from xpulse.store.sqlite_files import storage_error

VERSION = 1
_ABANDONED_S = 86_400


class Run(msgspec.Struct):
    """Rows of one entity. `values` has a row for each time: a value for each metric, or a Summary's four figures."""

    node: str  # its name
    entity: str
    metrics: tuple[str, ...]
    step_ms: int
    times: bytes
    values: bytes


class Part(msgspec.Struct):
    inventories: dict[str, bytes]  # by node's name
    runs: list[Run]


class Delivery:
    """Its parts appear in the inbox together, or not at all."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "inbox" / f"{time.time_ns() // 1_000_000}-{secrets.token_hex(4)}"
        self._draft = self.path.with_suffix(".draft")
        self._count = 0

    @contextlib.contextmanager
    def filling(self) -> Iterator[None]:
        try:
            self._draft.mkdir(parents=True)
            yield
            self._draft.rename(self.path)
        except OSError as error:
            raise storage_error(self.path.parent, error) from None
        finally:
            shutil.rmtree(self._draft, ignore_errors=True)

    def add(self, part: Part) -> None:
        self._count += 1
        body = compress(msgspec.msgpack.encode(part))
        with (self._draft / f"{self._count:06}.part").open("wb") as file:
            file.write(bytes([VERSION]) + zlib.crc32(body).to_bytes(4, "little") + body)
            file.flush()
            os.fsync(file.fileno())

    def parts_left(self) -> int:
        return len(list(self.path.glob("*.part")))


def waiting_parts(folder: Path) -> list[Path]:
    """Oldest first. Also clears away what is finished, and drafts that a kill left."""
    parts = []
    for delivery in sorted((folder / "inbox").glob("*")):
        with contextlib.suppress(OSError):
            if delivery.suffix == ".draft":
                if time.time() - delivery.stat().st_mtime > _ABANDONED_S:
                    shutil.rmtree(delivery)
            elif own := sorted(delivery.glob("*.part")):
                parts += own
            else:
                delivery.rmdir()
    return parts


def read_part(path: Path) -> Part | None:
    """None if it is damaged."""
    content = path.read_bytes()
    if len(content) < 6 or zlib.crc32(content[5:]).to_bytes(4, "little") != content[1:5]:
        return None
    if content[0] > VERSION:
        raise XpulseError("store.too_new", path=str(path))
    return msgspec.msgpack.decode(decompress(content[5:]), type=Part)


def store_runs(writer: TierWriter, runs: list[Run], keys: Mapping[str, str], store: Store) -> list[Message]:
    """`keys` gives each node's key by its name. Returns any repairs made on the way."""
    blocks: dict[str, list[Block]] = {}
    summaries: dict[tuple[int, int], dict[str, list[Summary]]] = {}
    for run in runs:
        node, times = keys[run.node], np.frombuffer(run.times, "<i8")
        table = np.frombuffer(run.values, "<f8").reshape(len(times), -1).T
        if not run.step_ms:
            blocks.setdefault(node, []).append(Block([(metric, run.entity) for metric in run.metrics], times, table))
            continue
        for day_ms in (np.unique(times // DAY_MS) * DAY_MS).tolist():
            summaries.setdefault((day_ms, run.step_ms), {}).setdefault(node, []).extend(
                Summary(metric, [run.entity], times, figures).between(day_ms, day_ms + DAY_MS)
                for metric, figures in zip(run.metrics, table.reshape(-1, 4, len(times)), strict=True)
            )
    store(writer, blocks.items())
    for (day_ms, step_ms), by_node in summaries.items():
        for nodes in batches(by_node, 20):
            store_summaries(writer, day_ms, step_ms, ((node, one) for node in nodes for one in by_node[node]))
    return writer.repairs
