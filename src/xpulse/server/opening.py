"""A server takes reports from the start, and serves the rest once it has reached its records."""

import threading
from collections.abc import Callable

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from xpulse.formats import wire
from xpulse.model.errors import XpulseError
from xpulse.server import peers
from xpulse.server.app import build_api
from xpulse.server.hub import Chore, Hub
from xpulse.server.ingest import Ingest
from xpulse.server.recording import SAVE_NODES_EVERY_S, Recorder
from xpulse.server.replies import refusal_reply
from xpulse.store.records.database import is_passing

_JOURNAL_EVERY_S = 0.1


class Opening:
    """The ASGI application."""

    def __init__(self, hub: Hub, recorder: Recorder, ingest: Ingest) -> None:
        self._hub, self._recorder, self._ingest = hub, recorder, ingest
        self._api: ASGIApp | None = None
        self._failure: XpulseError | None = None

    @property
    def is_open(self) -> bool:
        return self._api is not None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == wire.REPORT_PATH and scope["method"] == "POST":
            await self._ingest(scope, receive, send)
        elif self._api:
            await self._api(scope, receive, send)
        elif scope["path"] == "/healthz" or self._failure is None:
            await PlainTextResponse("starting\n", 503)(scope, receive, send)
        else:
            await refusal_reply(XpulseError("store.waiting_for_records", cause=self._failure.message))(
                scope, receive, send
            )

    def attempt(self) -> None:
        """Raises only what waiting would not mend."""
        hub = self._hub
        try:
            hub.records.reach()
            self._recorder.load_nodes()
            with hub.installing():
                if hub.records.share:
                    hub.peers.refuse_a_twin()
                    hub.peers.exchange()
                    hub.chores += [
                        Chore(peers.EVERY_S, hub.peers.exchange),
                        Chore(_JOURNAL_EVERY_S, self._recorder.catch_up),
                    ]
                hub.chores.append(Chore(SAVE_NODES_EVERY_S, self._recorder.save_recent_nodes))
                self._api = build_api(hub)
        except XpulseError as error:
            if not is_passing(error):
                raise
            self._note(error)

    def keep_trying(self, stop: threading.Event, on_open: Callable[[], None]) -> None:
        while not self.is_open and not stop.wait(1):
            try:
                self.attempt()
            except XpulseError as error:
                self._note(error)
        if self.is_open:
            on_open()

    def _note(self, failure: XpulseError) -> None:
        self._failure = failure
        self._hub.problems.report("records", failure.message)
