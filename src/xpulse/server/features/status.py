"""/api/v1/status: what is wrong with xpulse itself, and the servers that share its records."""

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from xpulse.server.hub import Hub
from xpulse.server.replies import json_reply, language_of


def install(hub: Hub) -> APIRouter:
    router = APIRouter()

    @router.get("/api/v1/status")
    def status(request: Request) -> Response:
        """This server's own problems, such as an engine that is down. `servers` is empty without PostgreSQL."""
        problems = [{"id": one.key, "message": one.render(language_of(request))} for one in hub.problems.current()]
        servers = [
            {
                "url": peer.record.url,
                "nodes": peer.nodes,
                "last_seen": peer.seen_ms,
                "silent": peer.is_silent,
                "lead": share == hub.peers.lead,
            }
            for share, peer in sorted(hub.peers.all.items())
            if peer.nodes or not peer.is_silent
        ]
        return json_reply({"ok": not problems, "problems": problems, "servers": servers})

    return router
