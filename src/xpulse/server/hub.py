"""What the server's parts share, and the places where a feature plugs in."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection

from xpulse.formats import wire
from xpulse.model.catalogue import Message
from xpulse.model.findings import Severity
from xpulse.model.problems import Problems
from xpulse.server.nodes import Node, Nodes
from xpulse.server.peers import Peers
from xpulse.server.tokens import Tokens
from xpulse.server.workers import Workers
from xpulse.settings import Settings
from xpulse.store.artefacts import Artefacts
from xpulse.store.records.database import Records
from xpulse.store.samples.series import SampleStore

T = TypeVar("T")


@dataclass(frozen=True)
class Page:
    """`path` is one segment: every address in a page is relative, so that it works under a proxy's sub-path.

    `/` shows the first listed page. Pages are listed by `order`, and only while `is_listed()`.
    """

    path: str
    entry: str  # the module that exports `render(root)`
    title: str  # a key of the catalogue
    order: int
    is_listed: Callable[[], bool] = lambda: True


@dataclass(frozen=True)
class Mark:
    """A moment shown on a node's charts. `device` is a slot; without one it shows on all of them."""

    time_ms: int
    severity: Severity
    label: Message
    device: str | None = None
    link: str | None = None


@dataclass(frozen=True)
class Delivery:
    """A parcel's circumstances. What a handler writes with `connection` is committed before the agent is answered."""

    node: Node
    time_ms: int
    connection: Connection


@dataclass(frozen=True)
class Chore:
    every_s: float
    work: Callable[[], None]


@dataclass
class Hub:
    settings: Settings
    folder: Path
    tokens: Tokens
    problems: Problems
    samples: SampleStore
    records: Records
    nodes: Nodes
    workers: Workers
    peers: Peers
    artefacts: Artefacts
    public_url: str  # with no slash at its end
    is_simulated: bool = False
    is_ready: bool = True

    pages: list[Page] = field(default_factory=list)
    # Each has a thread of its own, and starts as soon as the server does.
    chores: list[Chore] = field(default_factory=list)
    on_stop: list[Callable[[], object]] = field(default_factory=list)
    # Called on the event loop for every live report, so they look at memory only.
    listeners: list[Callable[[Node], None]] = field(default_factory=list)
    order_sources: list[Callable[[Node], Iterable[wire.Parcel]]] = field(default_factory=list)
    mark_sources: list[Callable[[Node, int, int], Iterable[Mark]]] = field(default_factory=list)
    parcel_handlers: dict[str, tuple[Any, Callable[[Delivery, Any], None]]] = field(default_factory=dict)
    _services: dict[Any, Any] = field(default_factory=dict)

    def on_parcel(self, kind: str, body_type: type[T], handler: Callable[[Delivery, T], None]) -> None:
        """`handler` runs on the committing thread, once per parcel and in each agent's order. It only stores."""
        self.parcel_handlers[kind] = (body_type, handler)

    @contextlib.contextmanager
    def installing(self) -> Iterator[None]:
        """If features fail to install, none stays plugged in, and they may try again."""
        plugs = [one for one in vars(self).values() if isinstance(one, list)]
        lengths = [len(one) for one in plugs]
        try:
            yield
        except BaseException:
            for one, length in zip(plugs, lengths, strict=True):
                del one[length:]
            self.parcel_handlers.clear()
            self._services.clear()
            raise

    def service(self, make: Callable[["Hub"], T]) -> T:
        """The one `make(hub)` of this server: how a feature reaches another's state. First ask during `install`."""
        if make not in self._services:
            self._services[make] = make(self)
        service: T = self._services[make]
        return service
