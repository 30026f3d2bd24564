"""The records in PostgreSQL, which several servers may share."""

import contextlib
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager

from sqlalchemy import Connection

from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.store.postgres import Postgres
from xpulse.store.records.database import Records, is_passing, upgrade
from xpulse.store.records.sharing import publishing, take_turn

_PROBE_S = 10


class PostgresRecords(Records):
    def __init__(self, postgres: Postgres, problems: Problems, share: str) -> None:
        self.share = share
        self._postgres, self._problems = postgres, problems
        self._write_lock = threading.Lock()
        self._is_up_to_date = False

    def reach(self) -> None:
        with self._reported(self._postgres.transaction(within_s=_PROBE_S)) as connection:
            connection.exec_driver_sql("SELECT 1")
        if not self._is_up_to_date:
            with self.writing("schema") as connection:
                upgrade(connection, self._postgres.shown)
            self._is_up_to_date = True
        self._problems.clear("records")

    def reading(self) -> AbstractContextManager[Connection]:
        return self._reported(self._postgres.transaction(is_snapshot=True))

    @contextlib.contextmanager
    def writing(self, turn: str = "") -> Iterator[Connection]:
        with (
            contextlib.nullcontext() if turn else self._write_lock,
            self._reported(self._postgres.transaction()) as connection,
            publishing(connection),
        ):
            if turn:
                take_turn(connection, turn)
            yield connection

    def used_bytes(self) -> int:
        return 0

    def settle(self) -> None:
        pass

    def close(self) -> None:
        self._postgres.close()

    @contextlib.contextmanager
    def _reported(self, transaction: AbstractContextManager[Connection]) -> Iterator[Connection]:
        try:
            with transaction as connection:
                yield connection
        except XpulseError as error:
            if self._postgres.is_out_of_reach and is_passing(error):
                self._problems.report("records", error.message)
            raise
