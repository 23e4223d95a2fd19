"""How each anchor is doing, as the server sees it."""

from typing import Literal

from typing_extensions import TypedDict

from crossfix.shared.site import Site
from crossfix.shared.transport.drops import BadMessageError
from crossfix.shared.transport.status import Roster, Status

#: An anchor that has taken in no report for this long is silent, and counts as down.
SILENT_S = 5.0
RATE_INTERVAL_S = 2.0


class AnchorHealth(TypedDict):
    """`up` is true only for an anchor that is connected, runs the server's bundle and hears tags."""

    id: str
    up: bool
    state: Literal["up", "silent", "refused", "offline"]
    problem: str | None
    source: str | None
    bundle: str | None
    reports: int
    reports_hz: float
    received_bytes: int
    drops: dict[str, int]


class AnchorWatch:
    """Follows the anchors' statuses. The fusion thread writes and any thread reads. Times are monotonic."""

    def __init__(self, site: Site, bundle_id: str | None) -> None:
        self._bundle_id = bundle_id
        self._roster = Roster(site.anchor_ids)
        #: Bytes of latents or measurements, by anchor.
        self.received_bytes = dict.fromkeys(site.anchor_ids, 0)
        self._rates: dict[str, tuple[float, int, float]] = {}  # A time, the count of reports then, and the rate.

    def update(self, node: str, payload: bytes, now_s: float) -> None:
        """Take a status message."""
        status = self._roster.update(node, payload, now_s)
        if status is None or not status.online:
            return
        then_s, reports, _ = self._rates.setdefault(node, (now_s, status.reports, 0.0))
        if now_s >= then_s + RATE_INTERVAL_S:
            self._rates[node] = (now_s, status.reports, max(status.reports - reports, 0) / (now_s - then_s))
        if misfit := self._misfit(status):
            raise BadMessageError(misfit, "other_bundle")

    def awaited(self, now_s: float) -> list[bool]:
        """Say which anchors (anchor,) are worth waiting for."""
        return [self._roster.runs(name, self._bundle_id, now_s) for name in self.received_bytes]

    def health(self, now_s: float) -> list[AnchorHealth]:
        """Describe every anchor."""
        return [self._health(name, now_s) for name in self.received_bytes]

    def _health(self, name: str, now_s: float) -> AnchorHealth:
        status = self._roster.up(name, now_s)
        state: Literal["up", "silent", "refused", "offline"] = "up"
        problem: str | None
        if status is None:
            status, state, problem = Status(online=False), "offline", "it is not connected to the broker"
        elif problem := self._misfit(status):
            state = "refused"
        elif status.silent_s is None or status.silent_s > SILENT_S:
            state, problem = "silent", "it is connected, but hears no tags"
        return {
            "id": name,
            "up": state == "up",
            "state": state,
            "problem": problem,
            "source": status.source,
            "bundle": status.bundle,
            "reports": status.reports,
            "reports_hz": round(self._rates.get(name, (0, 0, 0.0))[2], 1) if status.online else 0.0,
            "received_bytes": self.received_bytes[name],
            "drops": status.drops,
        }

    def _misfit(self, status: Status) -> str | None:
        """Say why the server cannot use what an anchor with this status sends."""
        if status.bundle == self._bundle_id:
            return None
        theirs = f"runs bundle {status.bundle}" if status.bundle else "runs no bundle"
        ours = f"runs bundle {self._bundle_id}" if self._bundle_id else "needs measurements, not latents"
        return f"the anchor {theirs} and the server {ours}; give both the same --model"
