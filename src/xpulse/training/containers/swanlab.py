"""SwanLab's local file: a LevelDB-style log of JSON records (0.6.2 to 0.7) or of protobuf ones (from 0.8)."""

import contextlib
import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from xpulse.formats.protobuf import Fields
from xpulse.model.errors import XpulseError
from xpulse.training.containers.scalars import Scalar, feed_scalars
from xpulse.training.merge import Part, merge
from xpulse.training.reader import LogReader
from xpulse.training.run import Run
from xpulse.training.table import Readings

FILE_NAME = r"\.swanlab"
_MAGIC = b":SWL\xd6\xe1"
_PROTOBUF_VERSION = 2
_BLOCK, _HEADER = 32_768, 7
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_LARGEST_RECORD = 1 << 22
_FINISH, _SCALAR, _CONSOLE = 11, 13, 16
_FINISHED, _CRASHED = 1, 2


def recognises(start: bytes) -> bool:
    return start.startswith(_MAGIC)


def read(blocks: Iterable[bytes], name: str | None) -> Run:
    metrics, console = LogReader(name), LogReader(name)
    feed_scalars(metrics, _scalars(blocks, console, name or "-"))
    return with_console(metrics, console)


def with_console(metrics: LogReader, console: LogReader) -> Run:
    """The curves are the tracker's. The console that it captured adds the banner and the errors."""
    curves, printed = metrics.close(), console.close()
    if not len(curves.training):
        return printed
    beside = replace(printed, files=(), training=Readings(), evaluation=Readings())
    return merge([Part(curves, 0), Part(beside, 0)], [])


def scalar_of(name: str, step: Any, metric: Any) -> Scalar:
    """From parsed JSON. It raises if that is not what SwanLab writes."""
    time = None
    with contextlib.suppress(ValueError, KeyError):
        time = datetime.fromisoformat(metric["create_time"]).timestamp()
    return Scalar(name, int(step), float(metric["data"]), time)


def _scalars(blocks: Iterable[bytes], console: LogReader, name: str) -> Iterator[Scalar]:
    for version, record in _records(blocks, name):
        scalar = None
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            scalar = (
                _from_protobuf(Fields(record), console) if version == _PROTOBUF_VERSION else _from_json(record, console)
            )
        if scalar:
            yield scalar


def _from_protobuf(record: Fields, console: LogReader) -> Scalar | None:
    if _SCALAR in record:
        scalar = record.message(_SCALAR)
        number, time = scalar.message(5).data(1), scalar.message(4)
        value = struct.unpack("<d", number)[0] if len(number) == 8 else 0.0  # protobuf leaves a zero out
        return Scalar(scalar.text(1), scalar.whole(2), value, time.whole(1) + time.whole(2) / 1e9)
    if _CONSOLE in record:
        console.feed(record.message(_CONSOLE).text(1) + "\n")
    elif _FINISH in record:
        finish = record.message(_FINISH)
        if finish.whole(1) == _FINISHED:
            console.feed_ending()
        elif finish.whole(1) == _CRASHED:
            console.feed(finish.text(2) + "\n")
    return None


def _from_json(record: bytes, console: LogReader) -> Scalar | None:
    parsed = json.loads(record)
    kind, data = parsed["model_type"], parsed["data"]
    if kind == "Scalar":
        return scalar_of(str(data["key"]), data["step"], data["metric"])
    if kind == "Log":
        for content in data.get("contents", [data]):
            console.feed(content["message"] + "\n")
    elif kind == "Footer" and data["success"]:
        console.feed_ending()
    return None


def _records(blocks: Iterable[bytes], name: str) -> Iterator[tuple[int, bytes]]:
    version, record = None, None
    for block in _even_blocks(blocks):
        at = 0
        if version is None:
            version, at = int.from_bytes(block[6:7], "little"), _HEADER
            if version > _PROTOBUF_VERSION:
                raise XpulseError("log.error.swanlab_version", path=name, version=version)
        while at + _HEADER <= len(block):
            checksum, size, kind = struct.unpack_from("<IHB", block, at)
            at += _HEADER + size
            fragment = block[at - size : at]
            if zlib.crc32(bytes([kind]) + fragment) != checksum:  # cut or damaged: the next block starts afresh
                record = None
                break
            if kind in (_WHOLE, _FIRST):
                record = fragment
            elif record is not None:
                record = record + fragment if len(record) < _LARGEST_RECORD else None
            if kind in (_WHOLE, _LAST) and record is not None:
                yield version, record
                record = None


def _even_blocks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    held = b""
    for block in blocks:
        held += block
        whole = len(held) // _BLOCK * _BLOCK
        yield from (held[at : at + _BLOCK] for at in range(0, whole, _BLOCK))
        held = held[whole:]
    yield held
