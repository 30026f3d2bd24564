"""Analysis records, from the request or the upload to the report. Use them from threads, not from the event loop."""

import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, delete

from xpulse import __version__
from xpulse.agent.profiling import protocol
from xpulse.capture.options import parse_pids
from xpulse.formats import wire
from xpulse.formats.data_folder import folder_error
from xpulse.formats.json_text import dumps
from xpulse.model.catalogue import Message, message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.server.features.storage import Storage
from xpulse.server.hub import Chore, Hub
from xpulse.server.nodes import Node
from xpulse.server.profiles import analysis
from xpulse.server.profiles.digest import Digest
from xpulse.server.profiles.progress import next_turn, profiler_of
from xpulse.server.replies import Refusal
from xpulse.store.artefacts import Artefact
from xpulse.store.expiry import Expiring
from xpulse.store.records.profiles import (
    Origin,
    ProfileRow,
    Status,
    add_profile,
    change_profile,
    load_profiles,
    profiles,
)
from xpulse.store.records.sharing import Follower, announce

T = TypeVar("T")
MOST_WAITING = 16  # requests for one node
_OPEN: tuple[Status, ...] = ("queued", "running")
_MOST_ATTEMPTS = 3
_CHECK_EVERY_S = 0.25


@dataclass(frozen=True)
class Profile:
    id: str
    status: Status
    time_ms: int
    title: str
    node: str | None  # a key; None for an upload
    wish: protocol.Wish | None
    error: Message | None
    digest: Digest | None  # once it is done
    source: str | None
    source_bytes: int
    page: str | None

    @property
    def link(self) -> str:
        return f"profile?id={self.id}"

    @property
    def pids(self) -> set[int]:
        """Those asked for, and the workers that they led to."""
        captured = (process.pid for process in self.digest.processes) if self.digest else ()
        return {*(self.wish.pids if self.wish else ()), *filter(None, captured)}


@dataclass
class _Request:
    id: str
    order: wire.Parcel
    time_ms: int
    is_running: bool = False
    offered_at: float | None = None  # monotonic


class Profiles:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        storage = hub.service(Storage)
        storage.expire(Expiring("profiles", profiles.c.time_ms, artefacts=[profiles.c.source, profiles.c.page]))
        self.artefacts = storage.artefacts
        self._scratch = hub.folder.absolute() / "profiles" / "scratch"
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._started_at = time.monotonic()
        self._lock = threading.Lock()
        self._waiting: dict[str, tuple[_Request, ...]] = {}  # by node, oldest first
        self._news = Follower(hub.records, "profiles") if hub.records.share else None
        with hub.records.reading() as connection:
            self._reload(connection, None)
        hub.order_sources.append(self._orders_for)
        hub.chores.append(Chore(_CHECK_EVERY_S, self._follow_requests))
        # Apart, so that a capture never waits behind a large upload.
        self._has_work: dict[Origin, bool] = {"capture": True, "upload": True}
        hub.chores += [Chore(_CHECK_EVERY_S, partial(self._analyse_next, origin)) for origin in self._has_work]

    def request(self, node: Node, wish: protocol.Wish) -> Profile:
        """Returns at once; `get` tells how it goes. Raises if this node cannot be asked."""
        if wish.pids:  # a stored wish must be one that can be read back
            parse_pids(",".join(map(str, wish.pids)))
        wish.options()
        if refusal := self.refusal_of(node):
            raise XpulseError(refusal.key, **refusal.params)
        title = f"{node.name} · {', '.join(map(str, wish.pids or wish.names))}"[:200]
        encoded = msgspec.json.encode(wish).decode()
        row = ProfileRow(secrets.token_hex(8), "capture", "queued", now_ms(), title, node.key, encoded)
        with self._hub.records.writing() as connection:
            add_profile(connection, row)
            announce(connection, "profiles", [row.id])
        self._await(profile := _profile_of(row))
        return profile

    def refusal_of(self, node: Node) -> Message | None:
        """Why a request for this node would be refused just now."""
        state = profiler_of(node)
        if node.is_silent:
            return message("profile.error.silent", node=node.name)
        if self._hub.is_simulated and state is None:
            return message("profile.error.simulated")
        if state is None or not state.allows:
            return message("profile.error.not_allowed")
        if len(self._waiting.get(node.key, ())) >= MOST_WAITING:
            return message("profile.error.queue_full", limit=MOST_WAITING)
        return None

    def get(self, key: str) -> Profile:
        with self._hub.records.reading() as connection:
            found = load_profiles(connection, profiles.c.id == key) if key.isalnum() else []
        if not found:
            raise Refusal(404, "profile.error.no_record")
        return _profile_of(found[0])

    def find(
        self,
        node: Node | None = None,
        pids: Collection[int] = (),
        start_ms: int = 0,
        end_ms: int = wire.LAST_TIME_MS,
        limit: int = 200,
    ) -> list[Profile]:
        """Of any status, newest first. Without `node`, uploads are included."""
        conditions = [profiles.c.time_ms.between(start_ms, end_ms), *([profiles.c.node == node.key] if node else [])]
        with self._hub.records.reading() as connection:
            found = map(_profile_of, load_profiles(connection, *conditions, limit=10 * limit if pids else limit))
        return [profile for profile in found if not pids or profile.pids.intersection(pids)][:limit]

    def delete(self, key: str) -> None:
        """A request that its agent has not yet taken is withdrawn."""
        self.get(key)
        with self._hub.records.writing() as connection:
            connection.execute(delete(profiles).where(profiles.c.id == key))
            announce(connection, "profiles", [key])
        self._forget(key)

    def add_upload(self, title: str, source: Artefact) -> Profile:
        stored: dict[str, Any] = {"source": source.digest, "source_bytes": source.size}
        row = ProfileRow(secrets.token_hex(8), "upload", "analysing", now_ms(), title, **stored)
        with self._hub.records.writing() as connection:
            add_profile(connection, row)
            announce(connection, "profiles", [row.id])
        self._has_work["upload"] = True
        return _profile_of(row)

    def take_result(self, key: str, source: Artefact) -> None:
        """Even if the request had been given up, as after a long outage."""
        stored = {"source": source.digest, "source_bytes": source.size, "error": None, "attempts": 0}
        self._change(key, (*_OPEN, "failed"), status="analysing", **stored)
        self._forget(key)
        self._has_work["capture"] = True

    def fail(self, key: str, reason: Message) -> None:
        self._change(key, _OPEN, status="failed", error=dumps(reason))
        self._forget(key)

    def page_of(self, profile: Profile) -> bytes:
        """The report's data, as gzipped JSON."""
        if profile.digest is None or profile.page is None:
            raise Refusal(409, "profile.error.not_done")
        if profile.digest.release != __version__:  # the page's scripts are this release's
            self._analyse(profile, "done")
            return self.page_of(self.get(profile.id))
        return self.artefacts.path(profile.page).read_bytes()

    def compared(self, profile: Profile, baseline: Profile) -> bytes:
        if profile.status != "done" or baseline.status != "done":
            raise Refusal(409, "profile.error.not_done")
        return self.in_worker(analysis.compared, self._source_of(profile), self._source_of(baseline))

    def in_worker(self, function: Callable[..., T], *arguments: Any) -> T:
        """`function` is first given a folder, which is removed even if the worker is killed."""
        try:
            self._scratch.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
                return self._hub.workers.run_now(function, Path(folder), *arguments)
        except OSError as error:
            raise folder_error(self._scratch, error) from None

    def _await(self, profile: Profile) -> None:
        assert profile.node and profile.wish
        order = wire.parcel(protocol.ORDER, protocol.Order(profile.id, profile.wish))
        request = _Request(profile.id, order, profile.time_ms, is_running=profile.status == "running")
        with self._lock:
            queue = self._waiting.get(profile.node, ())
            if known := next((one for one in queue if one.id == profile.id), None):
                known.is_running |= request.is_running
            else:
                self._waiting[profile.node] = (*queue, request)

    def _reload(self, connection: Connection, ids: set[str] | None) -> None:
        """Those requests as the records have them. None is all."""
        gone = ids or {request.id for queue in list(self._waiting.values()) for request in queue}
        rows = load_profiles(connection, profiles.c.status.in_(_OPEN), *([profiles.c.id.in_(ids)] if ids else []))
        for row in reversed(rows):
            self._await(_profile_of(row))
        for key in gone - {row.id for row in rows}:
            self._forget(key)

    def _forget(self, key: str) -> None:
        with self._lock:
            rest = {node: tuple(one for one in queue if one.id != key) for node, queue in self._waiting.items()}
            self._waiting = {node: queue for node, queue in rest.items() if queue}

    def _change(self, key: str, while_in: tuple[Status, ...], **changes: Any) -> None:
        with self._hub.records.writing() as connection:
            change_profile(connection, key, while_in, **changes)
            announce(connection, "profiles", [key])

    def _orders_for(self, node: Node) -> Iterator[wire.Parcel]:
        """One at a time, and again with every report until the agent says that it has it."""
        for request in self._waiting.get(node.key, ())[:1]:
            if not request.is_running:
                request.offered_at = request.offered_at or time.monotonic()
                yield request.order

    def _follow_requests(self) -> None:
        if self._news:
            with self._hub.records.reading() as connection, self._news.changes(connection) as ids:
                if ids != set():
                    self._reload(connection, ids)
                    self._has_work.update({"capture": True, "upload": True})
        for key, queue in list(self._waiting.items()):
            if not self._is_own(key):
                continue
            node = self._hub.nodes.by_key(key)
            latest = node and node.latest
            state = profiler_of(node) if node else None
            heard_at = latest.received_at if latest else self._started_at
            for request in queue:
                turn = next_turn(
                    is_running=request.is_running,
                    is_held=None if latest is None else state is not None and request.id in state.orders,
                    overdue_s=time.monotonic() - heard_at - (node.silent_after_s if node else 0),
                    ignored_s=heard_at - (request.offered_at or heard_at),
                    age_s=(now_ms() - request.time_ms) / 1000,
                )
                if turn == "running":
                    self._change(request.id, ("queued",), status="running")
                    request.is_running = True
                elif turn:
                    self.fail(request.id, message(f"profile.error.{turn}"))

    def _analyse_next(self, origin: Origin) -> None:
        if not self._has_work[origin]:
            return
        self._has_work[origin] = False
        waiting = None
        try:
            with self._hub.records.reading() as connection:
                waiting = load_profiles(connection, profiles.c.status == "analysing", profiles.c.origin == origin)
        finally:
            if waiting != []:
                self._has_work[origin] = True
        own = [row for row in waiting if self._is_own(row.node)]
        if own and (failure := self._attempt(own[-1])):
            self._change(own[-1].id, ("analysing",), status="failed", error=dumps(failure))

    def _is_own(self, key: str | None) -> bool:
        """What is of no node falls to the lead."""
        node = self._hub.nodes.by_key(key or "")
        return node.is_own if node else self._hub.peers.is_lead

    def _attempt(self, row: ProfileRow) -> Message | None:
        """A worker also dies when the server stops, so that alone is no verdict on the trace."""
        if row.attempts >= _MOST_ATTEMPTS:
            return message("profile.error.analysis_died", attempts=row.attempts)
        self._change(row.id, ("analysing",), attempts=row.attempts + 1)
        try:
            self._analyse(_profile_of(row), "analysing")
        except XpulseError as error:
            return None if error.message.key == "server.worker_died" else error.message
        except Exception as error:  # the worker has printed its traceback
            return message("profile.error.analysis_failed", reason=repr(error)[:200])
        return None

    def _analyse(self, profile: Profile, while_in: Status) -> None:
        page, digest = self.in_worker(analysis.analyse, self._source_of(profile), self.artefacts.folder.absolute())
        # The node's own clock, which its charts are on too. An upload keeps the time when it came.
        time_ms = (digest.started_ms if profile.node else None) or profile.time_ms
        self._change(profile.id, (while_in,), status="done", page=page, digest=dumps(digest), time_ms=time_ms)

    def _source_of(self, profile: Profile) -> analysis.Source:
        return analysis.Source(self.artefacts.path(profile.source or "").absolute(), profile.title)


def _profile_of(row: ProfileRow) -> Profile:
    def parsed(text: str | None, kind: type[T]) -> T | None:
        return None if text is None else msgspec.json.decode(text, type=kind)

    wish, error, digest = parsed(row.wish, protocol.Wish), parsed(row.error, Message), parsed(row.digest, Digest)
    return Profile(
        row.id,
        row.status,
        row.time_ms,
        row.title,
        row.node,
        wish,
        error,
        digest,
        row.source,
        row.source_bytes,
        row.page,
    )
