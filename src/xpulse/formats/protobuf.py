"""Just enough of the protobuf wire format to read a tracker's scalars, or count spans, without its library."""

from collections.abc import Iterator

_FIXED_SIZES = {1: 8, 5: 4}


def fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Each field's number, with its integer or its bytes. It stops at damage."""
    at = 0
    try:
        while at < len(data):
            key, at = _varint(data, at)
            if key & 7 == 0:
                value, at = _varint(data, at)
                yield key >> 3, value
                continue
            size, at = _varint(data, at) if key & 7 == 2 else (_FIXED_SIZES[key & 7], at)
            if at + size > len(data):
                return
            yield key >> 3, data[at : at + size]
            at += size
    except LookupError:
        return


class Fields:
    """A message in which an absent field, or one of another type, reads as its default."""

    def __init__(self, data: bytes) -> None:
        self._values = dict(fields(data))

    def __contains__(self, number: int) -> bool:
        return number in self._values

    def whole(self, number: int) -> int:
        return value if isinstance(value := self._values.get(number), int) else 0

    def data(self, number: int) -> bytes:
        return value if isinstance(value := self._values.get(number), bytes) else b""

    def text(self, number: int) -> str:
        return self.data(number).decode("utf-8", "replace")

    def message(self, number: int) -> "Fields":
        return Fields(self.data(number))


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise IndexError
