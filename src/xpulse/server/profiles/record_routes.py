"""What the Profile page asks about analysis records."""

import gzip
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal
from urllib.parse import quote

import msgspec
from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response

from xpulse.agent.profiling.card_processes import names_of
from xpulse.agent.profiling.protocol import LARGEST_PID
from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.server.hub import Hub
from xpulse.server.nodes import Node
from xpulse.server.profiles import analysis
from xpulse.server.profiles.form import Form, read_form
from xpulse.server.profiles.progress import profiler_of
from xpulse.server.profiles.receiving import receive_artefact, upload_limit_bytes
from xpulse.server.profiles.records import Profile, Profiles
from xpulse.server.replies import Refusal, json_reply, language_of, read_body
from xpulse.web.wording import finding_for_page, in_both

_MAX_FORM_BYTES = 64 << 10
_MOST_LISTED = 5000
_heavy_replies = threading.BoundedSemaphore(3)


@contextmanager
def heavy_reply() -> Iterator[None]:
    """Viewers need no token, so the workers that they can start are counted."""
    if not _heavy_replies.acquire(timeout=20):
        raise Refusal(429, "server.worker_queue_full")
    try:
        yield
    finally:
        _heavy_replies.release()


def default_node(hub: Hub) -> Node | None:
    """One that has something to profile, if any has."""

    def promise(node: Node) -> tuple[bool, bool, str]:
        state = profiler_of(node)
        return node.is_silent or not (state and (state.allows or state.rate_hz)), not node.inventory.workers, node.name

    return min(hub.nodes, key=promise, default=None)


def record_routes(hub: Hub) -> APIRouter:
    router, profiles = APIRouter(prefix="/ui/profiles"), hub.service(Profiles)

    @router.get("")
    def listing(node: str = "", limit: int = 50) -> Response:
        chosen = hub.nodes.by_name(node) if node else default_node(hub)
        limit = min(max(1, limit), _MOST_LISTED)
        found = profiles.find(limit=limit + 1)
        refusal = profiles.refusal_of(chosen) if chosen else hub.nodes.not_found(node).message if node else None
        return json_reply(
            {
                "now": now_ms(),
                "nodes": sorted(one.name for one in hub.nodes),
                "node": chosen and chosen.name,
                "refusal": in_both(refusal),
                "processes": _processes(chosen) if chosen else [],
                "records": [_row(hub, profile) for profile in found[:limit]],
                "has_more": len(found) > limit,
                "upload_limit": upload_limit_bytes(hub),
            }
        )

    @router.post("")
    async def start(request: Request) -> Response:
        try:
            form = msgspec.json.decode(await read_body(request, _MAX_FORM_BYTES), type=Form)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise XpulseError("server.bad_parameter", name="body", reason=str(error)) from None
        node = hub.nodes.by_name(form.node)
        wish, wrong = read_form(form, node)
        missing = hub.nodes.not_found(form.node).message if form.node else message("profile.error.no_node")
        if refusal := profiles.refusal_of(node) if node else missing:
            wrong = {"node": refusal, **({} if refusal.key == "profile.error.simulated" else wrong)}
        if wrong or node is None:
            first, fields = next(iter(wrong.values())), {field: in_both(why) for field, why in wrong.items()}
            return json_reply({"error": first.key, "message": in_both(first), "fields": fields}, 400)
        return json_reply(_row(hub, await run_in_threadpool(profiles.request, node, wish)), 201)

    @router.post("/upload")
    async def upload(request: Request, name: str = "trace.json") -> Response:
        title = "".join(letter for letter in name if letter.isprintable()).strip()[-200:] or "trace.json"
        source = await receive_artefact(request, profiles.artefacts, upload_limit_bytes(hub))
        if not source.size:
            raise XpulseError("trace.error.empty", path=title)
        return json_reply(_row(hub, await run_in_threadpool(profiles.add_upload, title, source)), 201)

    @router.get("/{key}")
    def record(key: str) -> Response:
        return json_reply(_row(hub, profiles.get(key)))

    @router.delete("/{key}")
    def remove(key: str) -> Response:
        profiles.delete(key)
        return Response(status_code=204)

    def page_of(profile: Profile, against: str) -> bytes:
        return profiles.compared(profile, profiles.get(against)) if against else profiles.page_of(profile)

    @router.get("/{key}/report")
    def report(request: Request, key: str, against: str = "") -> Response:
        with heavy_reply():
            page = page_of(profiles.get(key), against)
        if "gzip" not in request.headers.get("accept-encoding", ""):
            return Response(gzip.decompress(page), media_type="application/json")
        headers = {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"}
        return Response(page, media_type="application/json", headers=headers)

    @router.get("/{key}/download")
    def download(request: Request, key: str, form: Literal["html", "trace"] = "html", against: str = "") -> Response:
        profile = profiles.get(key)
        if form == "trace":
            if profile.source is None:
                raise Refusal(409, "profile.error.not_done")
            name = f"{profile.title}.zip" if profile.node else profile.title
            path = profiles.artefacts.path(profile.source)
            return FileResponse(path, media_type="application/octet-stream", headers=_saved_as(name))
        with heavy_reply():
            page = page_of(profile, against)
            document = hub.workers.run_now(analysis.as_html, page, profile.title, language_of(request))
        return Response(document, media_type="text/html", headers=_saved_as(f"{profile.title}.html"))

    return router


def _saved_as(name: str) -> dict[str, str]:
    plain = re.sub(r"[^\w.-]+", "-", name)
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(plain)}"}


def _processes(node: Node) -> list[dict[str, Any]]:
    """From the cards' own lists: a process may be on one without the agent being able to describe it."""
    workers = {worker.pid: worker for worker in node.workers()}
    rows: dict[int, dict[str, Any]] = {}
    for device in node.devices():
        for process in device.processes:
            rows.setdefault(process.pid, {"name": process.name, "cards": []})["cards"].append(device.label)
    for pid, worker in workers.items():
        described = {"name": next(iter(names_of(worker)), None), "user": worker.user, "command": worker.command}
        rows[pid] = {"cards": [], **rows.get(pid, {}), **described}
    return [{"pid": pid, "is_simulated": pid > LARGEST_PID, **row} for pid, row in sorted(rows.items())]


def _row(hub: Hub, profile: Profile) -> dict[str, Any]:
    node = hub.nodes.by_key(profile.node) if profile.node else None
    first = profile.digest.processes[0] if profile.digest else None
    warning = next((one for one in first.findings if one.severity != "info"), None) if first else None
    return {
        "id": profile.id,
        "status": profile.status,
        "time": profile.time_ms,
        "title": profile.title,
        "node": node and node.name,
        "wish": profile.wish and msgspec.structs.asdict(profile.wish),
        "pids": sorted(profile.pids),
        "bytes": profile.source_bytes if profile.source else None,
        "error": in_both(profile.error),
        "finding": warning and finding_for_page(warning),
        "is_sampled": first and first.is_sampled,
    }
