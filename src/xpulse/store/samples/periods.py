"""A tier is cut into periods, so that expiry drops whole ones. A period holds pieces, by node and part."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
Part = Any  # which of a node's pieces: a window's start, or a metric's name
Piece = tuple[str, Part, bytes]  # node, part, content
Parts = range | Collection[str] | None


class Period(ABC):
    """It pickles. One that was never written reads as empty."""

    start_ms: int

    @abstractmethod
    def written_ms(self) -> int | None: ...

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def nodes(self) -> list[str]: ...

    @abstractmethod
    def read(self, nodes: Collection[str], parts: Parts = None) -> list[Piece]: ...

    @abstractmethod
    def empty_pieces(self) -> list[tuple[str, Part]]: ...

    @abstractmethod
    def write(self, pieces: Iterable[Piece], now_ms: int, *, replace: bool = True) -> None:
        """All or none."""

    @abstractmethod
    def drop(self) -> None: ...

    def is_expired(self, horizon_ms: int) -> bool:
        """Late and imported data has its whole life too: it counts from when the period was last written."""
        return (written_ms := self.written_ms()) is not None and written_ms <= horizon_ms


class Tier(ABC):
    period_ms: int

    @abstractmethod
    def _period(self, start_ms: int) -> Period: ...

    @abstractmethod
    def _starts(self) -> Iterable[int]: ...

    def at(self, time_ms: int) -> Period:
        return self._period(time_ms // self.period_ms * self.period_ms)

    def between(self, start_ms: int = 0, end_ms: int = 2**62) -> list[Period]:
        return [self._period(start) for start in sorted(self._starts()) if start_ms - self.period_ms < start < end_ms]

    def expired(self, horizon_ms: int) -> list[Period]:
        return [one for one in self.between(0, horizon_ms - self.period_ms + 1) if one.is_expired(horizon_ms)]


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    batch: list[T] = []
    for item in items:
        batch.append(item)
        if len(batch) >= size:
            yield batch
            batch = []
    if batch:
        yield batch
