"""TensorBoard's `events.out.tfevents.*`: records of a length, its checksum, an `Event` and another checksum."""

import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache

from xpulse.formats.protobuf import Fields, fields
from xpulse.training.containers.scalars import Scalar, feed_scalars
from xpulse.training.reader import LogReader
from xpulse.training.run import Run

FILE_NAME = r"\.tfevents\..*"
_HEADER, _FOOTER = 12, 4
_LARGEST_RECORD = 1 << 20  # a larger one holds a picture or a graph, and is passed over
_FLOAT, _DOUBLE = 1, 2


def recognises(start: bytes) -> bool:
    return len(start) >= _HEADER and _masked_crc32c(start[:8]) == int.from_bytes(start[8:12], "little")


def read(blocks: Iterable[bytes], name: str | None) -> Run:
    reader = LogReader(name)
    feed_scalars(reader, (scalar for record in _records(blocks) for scalar in _scalars(Fields(record))))
    return reader.close()


def _records(blocks: Iterable[bytes]) -> Iterator[bytes]:
    data, at = b"", 0
    for block in blocks:
        data, at = data[at:] + block, max(0, at - len(data))
        while at + _HEADER <= len(data):
            if not recognises(data[at : at + _HEADER]):
                return
            size = int.from_bytes(data[at : at + 8], "little")
            if size <= _LARGEST_RECORD:
                if at + _HEADER + size > len(data):
                    break
                yield data[at + _HEADER : at + _HEADER + size]
            at += _HEADER + size + _FOOTER


def _scalars(event: Fields) -> Iterator[Scalar]:
    time = _real(event.data(1))
    for number, data in fields(event.data(5)):
        if number == 1 and isinstance(data, bytes):
            entry = Fields(data)
            value = _real(entry.data(2)) if 2 in entry else _tensor(entry.message(8))
            if value is not None:
                yield Scalar(entry.text(1), event.whole(2), value, time)


def _tensor(tensor: Fields) -> float | None:
    """TensorFlow 2, and PyTorch with `new_style`, write a scalar as a tensor of one value."""
    size = {_FLOAT: 4, _DOUBLE: 8}.get(tensor.whole(1))
    content = tensor.data(4) or tensor.data(5) or tensor.data(6)
    return _real(content) if len(content) == size else None


def _real(data: bytes) -> float | None:
    if len(data) == 4:  # with no more digits than a 32-bit float has
        return float(f"{struct.unpack('<f', data)[0]:.7g}")
    return float(struct.unpack("<d", data)[0]) if len(data) == 8 else None


@lru_cache(maxsize=1024)
def _masked_crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
