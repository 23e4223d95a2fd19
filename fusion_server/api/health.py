"""Health checks and Prometheus metrics."""

import time
from collections.abc import Iterator
from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from typing_extensions import TypedDict

from crossfix.fusion_server.anchors.health import SILENT_S
from crossfix.fusion_server.api.common import View, json
from crossfix.fusion_server.api.guard import PUBLIC, needs
from crossfix.fusion_server.api.standby import LEADING
from crossfix.fusion_server.view import ServerView
from crossfix.shared.transport.broker import BrokerConnection

router = APIRouter(tags=["health"])


class Alive(TypedDict):
    """The process answers."""

    alive: bool


class Readiness(TypedDict):
    """Ready means that the broker answers, and that the history (if any) is being written.

    The anchors have no say in that. An orchestrator stops sending requests to a server that is not ready, which would
    take away the map and the last positions just when they are needed, and would bring no anchor back.
    """

    ready: bool
    #: A standby gives only this and `ready`. The leader says whether a standby is waiting.
    role: Literal["leader", "standby"]
    has_standby: bool
    broker: bool
    history: Literal["ok", "failing", "off"]
    anchors_up: int
    #: False when too few anchors are up to locate anything. `problem` then says so in words.
    can_locate: bool
    problem: str | None


@router.get("/healthz", dependencies=PUBLIC, response_model=Alive, openapi_extra={"security": []})
async def healthz() -> Response:
    """Say that the process is alive."""
    return json({"alive": True})


@router.get(
    "/readyz",
    dependencies=PUBLIC,
    response_model=Readiness,
    responses={503: {"model": Readiness}},
    openapi_extra={"security": []},
)
async def readyz(request: Request, server: View) -> Response:
    """Say whether the server can do all its work."""
    broker = request.app.state.connection.answering
    history = "off" if server.history is None else "ok" if server.history.healthy else "failing"
    ready = broker and history != "failing"
    anchors_up = sum(anchor["up"] for anchor in server.anchors.health(time.monotonic()))
    can_locate = _can_locate(server, anchors_up)
    problem = f"too few anchors are up to locate anything: {anchors_up} of {len(server.site.anchors)}"
    answer = {"ready": ready, "broker": broker, "history": history, "anchors_up": anchors_up, "can_locate": can_locate}
    answer |= {"role": "leader", "has_standby": _has_standby(server)}
    return json(answer | {"problem": None if can_locate else problem}, 200 if ready else 503)


def _has_standby(server: ServerView) -> bool:
    return server.history is not None and server.history.lease.has_standby


def _can_locate(server: ServerView, anchors_up: int) -> bool:
    """Two anchors can locate a tag. Whether one can depends on what it measures, so its latest fixes must show that."""
    if anchors_up != 1:
        return anchors_up > 1
    since_s, latest = server.utc_s() - SILENT_S, server.recent.after(server.recent.number - 1)
    positions = (position for batch in latest for position in batch.positions)
    return any(each["raw"] and each["anchors"] == 1 and each["time_s"] > since_s for each in positions)


@router.get(
    "/metrics",
    dependencies=needs("viewer", "all"),
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
def metrics(request: Request, server: View) -> Response:
    """Give Prometheus metrics."""
    return Response(generate_latest(_Metrics(server, request.app.state.connection)), media_type=CONTENT_TYPE_LATEST)


class _Metrics(Collector):
    def __init__(self, server: ServerView, connection: BrokerConnection) -> None:
        self._server, self._connection = server, connection

    def collect(self) -> Iterator[Metric]:
        server, counter, gauge = self._server, CounterMetricFamily, GaugeMetricFamily
        for collect in server.metrics:
            yield from collect()
        yield gauge(*LEADING, 1)
        yield gauge("crossfix_standby_up", "Whether a standby is waiting to take over.", _has_standby(server))
        yield gauge("crossfix_tags", "Tags that are not gone.", server.team.tags)
        yield gauge("crossfix_broker_up", "Whether the broker is connected and answers.", self._connection.answering)
        if server.history:
            yield gauge("crossfix_history_up", "Whether the history is being written.", server.history.healthy)
            yield gauge("crossfix_history_backlog_rows", "Rows that wait to be written.", server.history.backlog)
            yield counter("crossfix_history_rows", "Rows written.", server.history.written)
        if server.team.leads:
            open_alerts = sum(alert["state"] in ("active", "acknowledged") for alert in server.alert_book.alerts())
            yield gauge("crossfix_alerts_open", "Alerts that are active or acknowledged.", open_alerts)

        anchors = server.anchors.health(time.monotonic())
        drops = counter("crossfix_drops", "Messages, rows or fixes dropped.", labels=["node", "cause"])
        for name, counts in [(server.team.name, server.drops.counts.copy()), *((a["id"], a["drops"]) for a in anchors)]:
            for cause, count in counts.items():
                drops.add_metric([name, cause], count)
        yield drops
        faults = gauge("crossfix_anchor_fault", "1 for an anchor that is not trusted.", labels=["anchor", "kind"])
        for name, fault in server.anchors.faults.items():
            faults.add_metric([name, fault.kind], 1)
        yield faults
        trusted = {anchor["id"]: anchor["id"] not in server.anchors.faults for anchor in anchors}
        received_bytes = {anchor["id"]: anchor["received_bytes"] for anchor in anchors}
        residuals_deg = server.bearing_residuals_deg()
        for kind, name, meaning, values in (
            (gauge, "up", "Whether it is connected, hears tags and is trusted.", {a["id"]: a["up"] for a in anchors}),
            (gauge, "trusted", "Whether the other anchors find no fault with it.", trusted),
            (
                gauge,
                "behind",
                "Whether its release is older than the server's.",
                {a["id"]: a["behind"] for a in anchors},
            ),
            (counter, "reports", "Rows that it has taken in.", {a["id"]: a["reports"] for a in anchors}),
            (counter, "received_bytes", "Bytes that it has sent this server.", received_bytes),
            (gauge, "bearing_residual_degrees", "Median angle between its bearings and the fixes.", residuals_deg),
        ):
            family = kind(f"crossfix_anchor_{name}", meaning, labels=["anchor"])
            for anchor_id, value in values.items():
                family.add_metric([anchor_id], value)
            yield family
        yield from PROCESS_COLLECTOR.collect()
