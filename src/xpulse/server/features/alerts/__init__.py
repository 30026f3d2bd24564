"""The Alerts page, its actions, and the public list of alerts."""

import asyncio
import secrets
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Query
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from xpulse.alerts.alert import Silence
from xpulse.formats.wire import LAST_TIME_MS
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.server.features.alerts import views
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.hub import Hub, Page
from xpulse.server.replies import Refusal, json_reply, language_of, read_body

_MOST_SILENCES = 1000
_MOST_IN_HISTORY = 500
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=253)] | None


class _Hush(msgspec.Struct, forbid_unknown_fields=True):
    minutes: Annotated[float, msgspec.Meta(gt=0, le=366 * 1440)]
    rule: _Name = None
    node: _Name = None
    device: _Name = None
    job: _Name = None
    reason: Annotated[str, msgspec.Meta(max_length=500)] = ""


def install(hub: Hub) -> APIRouter:
    alerts = hub.service(Alerts)
    hub.pages.append(Page("alerts", "xpulse/alerts/page", "alerts.title", order=60))
    hub.mark_sources.append(partial(views.marks, alerts))
    hub.service(Jobs).sections["alerts"] = partial(views.of_job, alerts)
    router = APIRouter()

    @router.get("/api/v1/alerts")
    def listed(
        request: Request,
        state: Annotated[
            Literal["open", "ended"] | None, Query(description="`open` or `ended`. Default: both.")
        ] = None,
        node: Annotated[str, Query(description="A node's name. Default: all.")] = "",
        job: Annotated[str, Query(description="A job's id. Default: all.", pattern=r"^[^\x00]*$")] = "",
        rule: Annotated[str, Query(description="A rule's name. Default: all.", pattern=r"^[^\x00]*$")] = "",
        start: Annotated[int | None, Query(ge=0, le=LAST_TIME_MS, description="Epoch milliseconds.")] = None,
        end: Annotated[int | None, Query(ge=0, le=LAST_TIME_MS, description="Epoch milliseconds.")] = None,
        limit: Annotated[int, Query(ge=1, le=10_000, description="The most alerts in the reply.")] = 1000,
    ) -> Response:
        """The alerts that were open at some time between `start` and `end`, newest first."""
        found = alerts.find(
            node=hub.nodes.named(node).key if node else None,
            job=job or None,
            rule=rule or None,
            is_open=state and state == "open",
            start_ms=start,
            end_ms=end,
            limit=limit + 1,
        )
        shown = [alert.to_json(language_of(request)) for alert in found[:limit]]
        facts = {"truncated": len(found) > limit, "evaluated": alerts.post.evaluated_ms, "simulated": hub.is_simulated}
        return json_reply({"alerts": shown, **facts})

    router.include_router(_page_routes(alerts))
    return router


def _page_routes(alerts: Alerts) -> APIRouter:
    router = APIRouter(prefix="/ui/alerts", include_in_schema=False)
    counting = asyncio.Lock()  # or requests that come together would all find the last place free

    @router.get("")
    def present() -> Response:
        return json_reply(views.present(alerts))

    @router.get("/history")
    def history(days: Annotated[int, Query(ge=1, le=3660)] = 7, serious: bool = False) -> Response:
        start_ms = now_ms() - days * 86_400_000
        found = alerts.find(start_ms=start_ms, is_open=False, is_serious=serious or None, limit=_MOST_IN_HISTORY)
        return json_reply({"alerts": [views.row(alerts, one) for one in found], "limit": _MOST_IN_HISTORY})

    @router.post("/incidents/{incident}/acknowledge", status_code=204)
    def acknowledge(incident: str) -> None:
        alerts.acknowledge(incident)

    @router.post("/silences")
    async def silence(request: Request) -> Response:
        try:
            asked = msgspec.json.decode(await read_body(request, 1 << 16), type=_Hush)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise XpulseError("server.bad_parameter", name="silence", reason=str(error)) from None
        until_ms = now_ms() + round(60_000 * asked.minutes)
        made = Silence(secrets.token_hex(8), until_ms, asked.rule, asked.node, asked.device, asked.job, asked.reason)
        async with counting:
            if sum(one.until_ms > now_ms() for one in alerts.book.silences.values()) >= _MOST_SILENCES:
                raise XpulseError("alerts.too_many_silences", limit=_MOST_SILENCES)
            await run_in_threadpool(alerts.keep_silence, made)
        return json_reply(made)

    @router.delete("/silences/{silence_id}", status_code=204)
    def lift(silence_id: str) -> None:
        if found := alerts.book.silences.get(silence_id):
            alerts.keep_silence(replace(found, until_ms=now_ms()))

    @router.post("/receivers/{name}/test", status_code=204)
    def test(name: str) -> None:
        if name not in alerts.post.couriers:
            raise Refusal(404, "alerts.no_receiver", name=name[:64], known=list(alerts.post.couriers) or None)
        alerts.post.send_own("test", [name])

    return router
