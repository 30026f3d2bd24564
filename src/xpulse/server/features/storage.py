"""The life cycle of the data. Other features reach it by `hub.service(Storage)`."""

from xpulse.model.clock import now_ms
from xpulse.server.hub import Chore, Hub
from xpulse.store.ageing import Ageing
from xpulse.store.expiry import Expiring, Expiry
from xpulse.store.importing import Destination
from xpulse.store.records.nodes import NodeRecord
from xpulse.store.records.sharing import forget_old_news
from xpulse.store.samples.inbox import waiting_parts
from xpulse.store.sqlite_files import storage_error

_EXPIRE_EVERY_S = 60
_IMPORT_EVERY_S = 1


class Storage:
    def __init__(self, hub: Hub) -> None:
        self.artefacts = hub.artefacts
        self._hub = hub
        self._expiry = Expiry(hub.records, self.artefacts, hub.settings.storage)
        self._ageing = Ageing(hub.folder, now_ms())
        hub.chores += [
            Chore(_EXPIRE_EVERY_S, self._expire_records),
            Chore(_EXPIRE_EVERY_S, self._expire_samples),  # apart, because the archive's mount may hang
            Chore(_IMPORT_EVERY_S, self._take_import),
        ]

    def expire(self, table: Expiring) -> None:
        """Call it during `install`."""
        self._expiry.tables.append(table)

    def _expire_records(self) -> None:
        self._ageing.witness(now_ms())
        self._hub.records.settle()
        if not self._hub.peers.is_lead:
            for table in self._expiry.tables:
                table.on_removed()  # by the lead, perhaps
            return
        if self._hub.records.share:
            with self._hub.records.writing() as connection:
                forget_old_news(connection)
        self._expiry.run(self._ageing)

    def _expire_samples(self) -> None:
        hub, retention = self._hub, self._ageing.retention(self._hub.settings.storage)
        hub.samples.observe(retention)
        if hub.peers.is_lead:
            hub.samples.expire(retention, hub.nodes.names(), now_ms(), hub.workers.run_now)

    def _take_import(self) -> None:
        """One part a round, so that sealing gets its turn."""
        hub = self._hub
        destination = Destination(hub.samples, hub.records, hub.problems, self._record_named, hub.nodes.add)
        try:
            for path in waiting_parts(hub.folder)[:1]:
                destination.take(path, now_ms(), hub.workers.run_now)
        except OSError as error:
            raise storage_error(hub.folder, error) from None

    def _record_named(self, name: str) -> NodeRecord | None:
        node = self._hub.nodes.by_name(name)
        return node.record if node else None


def install(hub: Hub) -> None:
    hub.service(Storage)
