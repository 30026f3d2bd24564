"""Takes a node that is gone for good off the fleet. Its history stays, and an agent of its name brings it back."""

from dataclasses import replace

from fastapi import APIRouter

from xpulse.model.clock import now_ms
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.hub import Hub
from xpulse.server.replies import Refusal
from xpulse.store.records.nodes import save_node
from xpulse.store.records.servers import save_share


def install(hub: Hub) -> APIRouter:
    book, router = hub.service(Alerts).book, APIRouter(prefix="/ui", include_in_schema=False)

    @router.post("/node/retire", status_code=204)
    def retire(node: str) -> None:
        gone = hub.nodes.named(node)
        if not gone.is_silent:
            raise Refusal(409, "node.retire.still_reports", node=gone.name)
        # A moment later than its last report, so that other servers take this for the newer word.
        record = replace(gone.record, agent="", boot="", last_seen_ms=gone.record.last_seen_ms + 1)
        with hub.records.writing() as connection:
            save_node(connection, record)
            if hub.records.share:
                save_share(connection, record.key, hub.records.share)
        hub.nodes.add(record).tenures = gone.tenures
        for alert in book.open_alerts():
            if all(spot.node == record.key for spot in alert.spots):
                book.end(alert, now_ms())

    return router
