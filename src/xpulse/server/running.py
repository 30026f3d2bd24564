"""A server from start to stop."""

import contextlib
import gc
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import uvicorn

from xpulse.formats.data_folder import locked
from xpulse.formats.filesystem import network_filesystem_of
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.server.chores import running_chores
from xpulse.server.guard import Guard
from xpulse.server.hub import Chore, Hub
from xpulse.server.ingest import Ingest
from xpulse.server.listening import listen, url_of
from xpulse.server.nodes import Nodes
from xpulse.server.opening import Opening
from xpulse.server.peers import Peers
from xpulse.server.recording import Recorder
from xpulse.server.sub_path import under_sub_path
from xpulse.server.tls import check_certificate
from xpulse.server.tokens import Tokens
from xpulse.server.workers import Workers
from xpulse.settings import Settings
from xpulse.store.artefacts import Artefacts
from xpulse.store.engines import Engines
from xpulse.store.journal import Journal
from xpulse.store.records.servers import ServerRecord


@dataclass(frozen=True)
class Server:
    hub: Hub
    listener: socket.socket
    http: uvicorn.Server
    opening: Opening

    @property
    def url(self) -> str:
        """As this machine reaches it."""
        return url_of(self.listener, is_secure=bool(self.hub.settings.server.tls_cert))

    @property
    def login_url(self) -> str:
        return f"{self.hub.public_url}/login?{urlencode({'token': self.hub.tokens.operator})}"

    def serve(self) -> None:
        """Until SIGINT or SIGTERM, or until `http.should_exit` is set."""
        gc.freeze()
        sys.setswitchinterval(0.002)  # a report lets go of the interpreter several times, and waits this long each time
        stop = threading.Event()
        with running_chores(self.hub) as start_new:
            threading.Thread(target=self.opening.keep_trying, args=(stop, start_new), daemon=True).start()
            try:
                self.http.run([self.listener])
            finally:
                stop.set()

    def stop_on_signals(self) -> None:
        """uvicorn raises the signal again once it has stopped; this also keeps that from skipping our clean-up."""
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                signal.signal(number, lambda *_: setattr(self.http, "should_exit", True))


@contextlib.contextmanager
def open_server(settings: Settings, folder: Path, *, is_simulated: bool = False) -> Iterator[Server]:
    """Connections queue from here on, and are answered once `serve` is called."""
    if kind := network_filesystem_of(folder):
        raise XpulseError("store.network", path=str(folder), kind=kind)
    check_certificate(settings.server)
    problems, is_durable = Problems(), settings.server.survive_power_cut
    with contextlib.ExitStack() as stack:
        stack.enter_context(locked(folder))
        listener = stack.enter_context(listen(settings.server.host, settings.server.port))
        own_url = url_of(listener, is_secure=bool(settings.server.tls_cert), from_elsewhere=True)
        url, tokens = settings.server.public_url.rstrip("/") or own_url, Tokens(folder)
        engines = Engines.chosen(folder, settings.storage)
        records = stack.enter_context(contextlib.closing(engines.open_records(problems, survive_power_cut=is_durable)))
        nodes, journal = Nodes(), None
        if records.share:
            journal = Journal(folder, round(settings.storage.waiting_gib * 2**30), survive_power_cut=is_durable)
            stack.callback(journal.close)
        samples = engines.open_samples(problems, settings.storage, nodes.names, survive_power_cut=is_durable)
        stack.callback(samples.close)
        peers = Peers(records, nodes, problems, ServerRecord(records.share, url, engines.fingerprint()))
        stores = (samples, records, nodes, Workers(), peers, Artefacts(engines.artefacts))
        hub = Hub(settings, folder, tokens, problems, *stores, url, is_simulated)
        hub.chores.append(Chore(1, lambda: samples.maintain(now_ms(), hub.workers.run_now)))
        recorder = Recorder(hub, journal)
        opening = Opening(hub, recorder, stack.enter_context(contextlib.closing(Ingest(hub, recorder))))
        opening.attempt()
        stack.callback(_save_at_exit, opening, recorder)
        config = uvicorn.Config(
            under_sub_path(Guard(opening, tokens, settings.server), settings.server.public_url),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=4096,
            ssl_certfile=settings.server.tls_cert or None,
            ssl_keyfile=settings.server.tls_key or None,
            timeout_keep_alive=75,  # the default of 5 s is too close to the agents' pace
            timeout_graceful_shutdown=3,
        )
        yield Server(hub, listener, uvicorn.Server(config), opening)


def _save_at_exit(opening: Opening, recorder: Recorder) -> None:
    with contextlib.suppress(XpulseError):
        if opening.is_open:
            recorder.catch_up()
            recorder.save_recent_nodes()
