"""Connections to PostgreSQL that fail quickly, and say why."""

import contextlib
import logging
import socket
import threading
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

from sqlalchemy import Connection, create_engine, event
from sqlalchemy.exc import DBAPIError, IntegrityError

from xpulse.model.errors import XpulseError
from xpulse.store.addresses import without_secrets

_CONNECT_S = 5
_LONGEST_S = 120
_PAUSE_S = 1  # after a failure, in which nothing is tried
# A server that froze while it held a turn must not hold up the others for ever.
_SESSION = f"SET statement_timeout='{_LONGEST_S}s'; SET idle_in_transaction_session_timeout='{_LONGEST_S}s'"
_GONE = ("08", "57P", "53300", "25P03")  # SQLSTATE: the line, a shutdown, too many clients, a session that was ended
_REFUSALS = ("password", "pg_hba.conf", "does not exist", "not permitted to log in")


class Postgres:
    """Any thread may use it. It pickles as its address."""

    def __init__(self, url: str) -> None:
        self._url, self.shown = url, without_secrets(url)
        try:
            from psycopg import Error, connect
            from psycopg.conninfo import conninfo_to_dict
        except ImportError:
            raise XpulseError("store.postgres.no_driver") from None
        try:
            given = conninfo_to_dict(url) if url.startswith(("postgresql://", "postgres://")) else None
        except (Error, UnicodeError):
            given = None
        if given is None:
            raise XpulseError("store.postgres.bad_url", url=self.shown)
        logging.getLogger("psycopg").setLevel(logging.ERROR)  # it warns of what our own message says
        options: dict[str, Any] = {"connect_timeout": _CONNECT_S, "application_name": "xpulse", **given}
        options["client_encoding"] = "utf8"
        # libpq reads the address, so that all of its forms work: several hosts, a socket, certificates.
        self._engine = create_engine("postgresql+psycopg://", creator=lambda: connect(**options), max_overflow=-1)
        event.listen(self._engine, "connect", _prepare)
        event.listen(self._engine, "before_cursor_execute", _without_nul, retval=True)
        self._deadlines = _Deadlines()
        self._outage: tuple[XpulseError, float] | None = None  # with the time of the next attempt

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_this_process, (self._url,)

    @property
    def is_out_of_reach(self) -> bool:
        return self._outage is not None

    @contextlib.contextmanager
    def transaction(self, *, is_snapshot: bool = False, within_s: float = _LONGEST_S) -> Iterator[Connection]:
        if outage := self._outage:
            if time.monotonic() < outage[1]:
                raise XpulseError(outage[0].message.key, **outage[0].message.params)
            self._outage = (outage[0], time.monotonic() + _CONNECT_S)  # one caller waits, not all
        began = time.monotonic()
        try:
            with self._engine.connect() as connection, self._deadlines.watching(connection, within_s):
                if is_snapshot:
                    connection.execution_options(isolation_level="REPEATABLE READ")
                with connection.begin():
                    self._outage = None
                    yield connection
        except IntegrityError:
            raise
        except DBAPIError as error:
            raise self._explained(error, self._deadlines.missed_since(began)) from error

    def close(self) -> None:
        self._engine.dispose()

    def _explained(self, error: DBAPIError, waited_s: float | None) -> XpulseError:
        said = " ".join(str(error.orig).split("\n")[0].rpartition("failed: ")[2].split())[:200]
        state = getattr(error.orig, "sqlstate", None)
        is_gone = state.startswith(_GONE) if state else type(error).__name__ in ("OperationalError", "InterfaceError")
        if waited_s or "timeout expired" in said:
            failure = XpulseError("store.postgres.slow", url=self.shown, seconds=waited_s or _CONNECT_S)
        elif not is_gone:
            return XpulseError("store.postgres.refused", url=self.shown, said=said)
        elif any(words in said for words in _REFUSALS):
            failure = XpulseError("store.postgres.denied", url=self.shown, said=said)
        else:
            failure = XpulseError("store.postgres.down", url=self.shown, reason=said)
        self._outage = (failure, time.monotonic() + _PAUSE_S)
        self._engine.dispose()  # the idle connections are as dead
        return failure


class _Deadlines:
    """Cuts every line once a transaction is overdue. No timeout of the driver's covers a server that has frozen."""

    def __init__(self) -> None:
        self._watched: dict[socket.socket, tuple[float, float]] = {}  # when each began, and how long it may take
        self._lock = threading.Lock()
        self._is_running = False
        self._cut_at, self._missed_s = 0.0, 0.0

    def missed_since(self, began: float) -> float | None:
        return self._missed_s if self._cut_at > began else None

    @contextlib.contextmanager
    def watching(self, connection: Connection, within_s: float) -> Iterator[None]:
        driver: Any = connection.connection.driver_connection
        with socket.socket(fileno=socket.dup(driver.fileno())) as line:
            with self._lock:
                self._watched[line] = (time.monotonic(), within_s)
                if not self._is_running:
                    self._is_running = True
                    threading.Thread(target=self._cut_when_overdue, name="deadlines", daemon=True).start()
            try:
                yield
            finally:
                with self._lock:
                    del self._watched[line]

    def _cut_when_overdue(self) -> None:
        while True:
            time.sleep(0.5)
            with self._lock:
                now = time.monotonic()
                if missed := [within_s for began, within_s in self._watched.values() if now - began > within_s]:
                    self._cut_at, self._missed_s = now, missed[0]
                    for line in self._watched:
                        with contextlib.suppress(OSError):
                            line.shutdown(socket.SHUT_RDWR)
                if not self._watched:
                    self._is_running = False
                    return


@cache
def _in_this_process(url: str) -> Postgres:
    return Postgres(url)


def _prepare(connection: Any, _: Any) -> None:
    connection.execute(_SESSION)
    connection.commit()


def _without_nul(_: Any, __: Any, statement: str, parameters: Any, *___: Any) -> tuple[str, Any]:
    """PostgreSQL's text cannot hold it."""
    for row in parameters if isinstance(parameters, list | tuple) else [parameters]:
        for name, value in row.items() if isinstance(row, dict) else ():
            if isinstance(value, str) and "\0" in value:
                row[name] = value.replace("\0", "\ufffd")
    return statement, parameters
