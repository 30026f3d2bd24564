"""The fleet's page: what needs a look, a map of every card, and the fleet's history."""

from fastapi import APIRouter
from starlette.responses import Response

from xpulse.model.errors import XpulseError
from xpulse.server.card_table import CARD_METRICS
from xpulse.server.features.fleet.service import Fleet
from xpulse.server.features.fleet.survey import EXCESS
from xpulse.server.features.fleet.trends import STEPS_MS, Trends
from xpulse.server.hub import Chore, Hub, Page
from xpulse.server.replies import bulk_reply


def install(hub: Hub) -> APIRouter:
    fleet, trends = hub.service(Fleet), Trends(hub)
    hub.chores.append(Chore(600, trends.read_ahead))
    hub.pages.append(Page("fleet", "xpulse/fleet/page", "fleet.title", order=10, is_listed=lambda: len(hub.nodes) > 1))
    router = APIRouter(prefix="/ui", include_in_schema=False)

    @router.get("/fleet")
    def present(metric: str = "temperature_c") -> Response:
        _check(metric, (*CARD_METRICS, EXCESS))
        return bulk_reply(fleet.present(metric))

    @router.get("/fleet/day")
    def day(metric: str = "utilization_pct", days: int = 1) -> Response:
        _check(metric, CARD_METRICS)
        if days not in STEPS_MS:
            raise XpulseError("server.bad_parameter", name="days", reason=list(STEPS_MS))
        return bulk_reply(trends.of(metric, days))

    return router


def _check(metric: str, known: tuple[str, ...]) -> None:
    if metric not in known:
        raise XpulseError("server.no_metric", name=metric[:100], known=sorted(known))
