"""The records' database, whichever engine holds it."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from xpulse.model.errors import XpulseError


class Records(ABC):
    """Use it from threads, never from the event loop. A failure of the engine raises XpulseError."""

    share = ""  # this server's id among those that use the same records; empty where no other can

    @abstractmethod
    def reach(self) -> None:
        """Raises within seconds if they are out of reach. It must have passed once before any other use."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]:
        """As of one moment."""

    @abstractmethod
    def writing(self, turn: str = "") -> AbstractContextManager[Connection]:
        """One transaction. Keep it short: others wait for it, on every server if they name the same `turn`."""

    @abstractmethod
    def used_bytes(self) -> int:
        """Of the server's own disk."""

    @abstractmethod
    def settle(self) -> None:
        """Housekeeping that waits for nobody. Call it now and then."""

    @abstractmethod
    def close(self) -> None: ...


def is_passing(error: XpulseError) -> bool:
    """Whether it is a failure of records on another machine, which can be mended while a server waits."""
    return error.message.key.startswith("store.postgres")


def upgrade(connection: Connection, place: str) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        if "Can't locate revision" not in str(error):
            raise
        raise XpulseError("store.too_new", path=place) from None
