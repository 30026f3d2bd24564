"""Which engines a data folder uses. It remembers them, so that a forgotten flag cannot split the history in two."""

import contextlib
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from xpulse.formats.data_folder import folder_error, replace_file
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.settings.storage import StorageSettings
from xpulse.store.samples.embedded import EmbeddedSamples
from xpulse.store.samples.tiers import Tiers
from xpulse.store.samples.victoria.client import Victoria
from xpulse.store.samples.victoria.store import VictoriaSamples

if TYPE_CHECKING:
    from xpulse.store.postgres import Postgres
    from xpulse.store.records.database import Records

VERSION = 1
_FILE = "engines.json"


class Addresses(msgspec.Struct, frozen=True):
    """An empty one means the data folder itself."""

    version: int = VERSION
    share: str = ""
    samples: str = ""
    samples_read: str = ""
    samples_token: str = ""
    records: str = ""
    artefacts: str = ""

    @staticmethod
    def of(folder: Path) -> "Addresses":
        try:
            found = msgspec.json.decode((folder / _FILE).read_bytes(), type=Addresses)
        except (FileNotFoundError, NotADirectoryError):
            return Addresses()
        except OSError as error:
            raise folder_error(folder, error) from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise XpulseError("store.engines_damaged", path=str(folder / _FILE)) from None
        if found.version > VERSION:
            raise XpulseError("store.too_new", path=str(folder / _FILE))
        return found

    def updated(self, given: StorageSettings) -> "Addresses":
        is_moved = given.samples not in ("", self.samples)
        samples = given.samples or self.samples
        if not samples and (given.samples_read or given.samples_token):
            raise XpulseError("store.victoria.read_only")
        records = given.records or self.records
        artefacts = str(Path(given.artefacts).expanduser().absolute()) if given.artefacts else self.artefacts
        return Addresses(
            VERSION,
            self.share or (secrets.token_hex(4) if samples or records else ""),
            samples,
            given.samples_read or ("" if is_moved else self.samples_read),
            given.samples_token or ("" if is_moved else self.samples_token),
            records,
            artefacts,
        )

    def remember(self, folder: Path) -> None:
        try:
            if self != Addresses.of(folder):
                replace_file(folder / _FILE, msgspec.json.encode(self))
        except OSError as error:
            raise folder_error(folder, error) from None


class Engines:
    """Making one checks the addresses' form, and connects to nothing."""

    def __init__(self, folder: Path, addresses: Addresses) -> None:
        self.folder, self.addresses = folder, addresses
        self.artefacts = Path(addresses.artefacts) if addresses.artefacts else folder / "artefacts"
        self.victoria = (
            Victoria.at(addresses.samples, addresses.samples_read, addresses.samples_token)
            if addresses.samples
            else None
        )
        self.postgres: Postgres | None = None
        self.tiers = Tiers(folder)
        if addresses.records:
            from xpulse.store import postgres  # its dialect is slow to import
            from xpulse.store.samples.period_rows import PeriodTable

            self.postgres = database = postgres.Postgres(addresses.records)
            self.tiers = Tiers(
                folder, lambda name, period_ms, own: PeriodTable(database, name, period_ms, addresses.share * own)
            )

    @staticmethod
    def of(folder: Path) -> "Engines":
        return Engines(folder, Addresses.of(folder))

    @staticmethod
    def chosen(folder: Path, given: StorageSettings) -> "Engines":
        """For whoever holds the folder's lock."""
        before = Addresses.of(folder)
        if given.records and not before.records and (folder / "records.db").exists():
            raise XpulseError("store.migrate_first", path=str(folder))
        engines = Engines(folder, before.updated(given))
        engines.require_artefacts()
        engines.addresses.remember(folder)
        return engines

    def require_artefacts(self) -> None:
        """A folder that was named is never made here: it may be a share that is not mounted."""
        if self.addresses.artefacts and not self.artefacts.is_dir():
            raise XpulseError("store.no_artefacts", path=str(self.artefacts))

    def fingerprint(self) -> str:
        """The same on servers that keep samples in VictoriaMetrics and artefacts in one folder, however mounted."""
        if not (self.victoria and self.postgres and self.addresses.artefacts):
            return self.addresses.share
        mark = self.artefacts / "shared-folder-id"
        try:
            with contextlib.suppress(FileExistsError), mark.open("x") as file:
                file.write(secrets.token_hex(8))
            return mark.read_text(errors="replace")
        except OSError as error:
            raise folder_error(self.artefacts, error) from None

    def open_records(self, problems: Problems, *, survive_power_cut: bool = False) -> "Records":
        from xpulse.store.records.embedded import EmbeddedRecords
        from xpulse.store.records.postgres import PostgresRecords

        if self.postgres:
            return PostgresRecords(self.postgres, problems, self.addresses.share)
        return EmbeddedRecords(self.folder, problems, survive_power_cut=survive_power_cut)

    def open_samples(
        self,
        problems: Problems,
        settings: StorageSettings,
        names: Callable[[], Mapping[str, str]],
        *,
        survive_power_cut: bool = False,
    ) -> EmbeddedSamples:
        """`names` gives each node's name by its key."""
        cap_bytes = round(settings.waiting_gib * 2**30)
        if self.victoria is None:
            cap = cap_bytes if self.postgres else None
            return EmbeddedSamples(self.tiers, problems, survive_power_cut=survive_power_cut, cap_bytes=cap)
        samples = VictoriaSamples(
            self.tiers,
            problems,
            self.victoria,
            names=names,
            server=self.addresses.share,
            settle_s=settings.settle_s,
            cap_bytes=cap_bytes,
            survive_power_cut=survive_power_cut,
        )
        samples.forwarder.start()
        return samples
