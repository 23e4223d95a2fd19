"""How each anchor is doing, as the server sees it."""

import math
import re
from typing import Literal

from typing_extensions import TypedDict

from crossfix.fusion_server.anchors.checks import LiveChecks
from crossfix.fusion_server.fusing.joins import bundle_misfit
from crossfix.fusion_server.fusing.support import Attendance
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import BadMessageError
from crossfix.shared.transport.status import EXPIRY_S, RELEASE, SILENT_S, Roster, Status
from crossfix.survey.checks.faults import Fault, Kind

State = Literal["up", "silent", "refused", "offline"] | Kind

RATE_INTERVAL_S = 2.0
#: Who is awaited is worked out this often, and whenever an anchor comes or goes.
AWAITED_S = 0.1
#: After the server has changed its revision, an anchor that is shipped its site has this long to follow unblamed.
FOLLOWING_S = 3.0


class AnchorHealth(TypedDict):
    """`up` is true only for an anchor that is connected, hears tags, and sends what the server can use and trust."""

    id: str
    up: bool
    state: State
    problem: str | None
    source: str | None
    #: The release of Crossfix that it runs, and whether that is older than the server's.
    release: str | None
    behind: bool
    bundle: str | None
    #: The revision of the site that it runs, and why it has refused a newer one.
    revision: str | None
    refusal: str | None
    reports: int
    reports_hz: float
    received_bytes: int
    drops: dict[str, int]


class AnchorWatch:
    """Follows the anchors' statuses. The fusion thread writes and any thread reads. Times are monotonic."""

    def __init__(self, site: Site, bundle_id: str | None, checks: LiveChecks) -> None:
        self._roster, self._checks = Roster(()), checks
        #: Bytes of latents or measurements, by anchor.
        self.received_bytes: dict[str, int] = {}
        self._rates: dict[str, tuple[float, int, float]] = {}  # A time, the count of reports then, and the rate.
        self._refusals: dict[str, tuple[float, str]] = {}  # When and why an anchor's latest message was refused.
        self._updated_s = -math.inf
        self.reconfigure(site, bundle_id)

    def reconfigure(self, site: Site, bundle_id: str | None) -> None:
        """Take another site or bundle, and keep what is known of the anchors that stay."""
        self._bundle_id, self._changed_s = bundle_id, self._updated_s
        model = self._checks.trusted.distributed
        #: If the server's model takes other receivers, the ids of those that have no array.
        self._others = (
            {each.id for each in site.anchors if each.array is None} if model and model.takes_others else None
        )
        self._awaited: dict[str | None, Attendance] = {}
        self._awaited_until_s = -math.inf
        self._roster.follow(site.anchor_ids)
        self.received_bytes = {name: self.received_bytes.get(name, 0) for name in site.anchor_ids}

    @property
    def faults(self) -> dict[str, Fault]:
        """By the id of each anchor that is not trusted, what is wrong with it."""
        return self._checks.faults

    def received(self, name: str, size: int, refusal: BadMessageError | None, now_s: float) -> None:
        """Note an anchor's latents or measurements, and why they were refused, if they were."""
        self.received_bytes[name] += size
        if refusal and self._is_following(self._roster.up(name, now_s), now_s):
            return
        if (refusal is None) == (name in self._refusals):
            self._awaited.clear()
        if refusal is None:
            self._refusals.pop(name, None)
        else:
            self._refusals[name] = (now_s, f"the server refuses its messages: {refusal}")

    def update(self, node: str, payload: bytes, now_s: float) -> None:
        """Take a status message. One that is not an anchor's is ignored."""
        self._updated_s = now_s
        before, status = self._roster.up(node, now_s), self._roster.update(node, payload, now_s)
        if status and not (
            before and status.online and (status.bundle, status.passes_on) == (before.bundle, before.passes_on)
        ):
            self._awaited.clear()
        if status is None or not status.online:
            return
        then_s, reports, _ = self._rates.setdefault(node, (now_s, status.reports, 0.0))
        if now_s >= then_s + RATE_INTERVAL_S:
            self._rates[node] = (now_s, status.reports, max(status.reports - reports, 0) / (now_s - then_s))
        if misfit := self._misfit(node, status, now_s):
            raise BadMessageError(misfit, "other_bundle")

    def attendance(self, bundle_id: str | None, now_s: float) -> Attendance:
        """Say which anchors run a bundle, and which others are up.

        The same lists are returned for as long as they are kept, so that a step's cost does not grow with the site.
        """
        if now_s >= self._awaited_until_s:
            self._awaited, self._awaited_until_s = {}, now_s + AWAITED_S
        if bundle_id not in self._awaited:
            found = self._awaited[bundle_id] = Attendance([], [])
            for name in self.received_bytes:
                if status := self._roster.up(name, now_s):
                    own = None if self._is_other(name, status) else status.bundle
                    fits = own == bundle_id and not self._refusal(name, now_s)
                    (found.awaited if fits else found.left_out).append(name)
        return self._awaited[bundle_id]

    def status(self, name: str, now_s: float) -> Status | None:
        """Return an anchor's own status, if it is connected."""
        return self._roster.up(name, now_s)

    def listening(self, now_s: float) -> list[str]:
        """Return the ids of the anchors that could help to locate a tag, whether or not any is in range."""
        bundles = [self._bundle_id] if self._others is None else [self._bundle_id, None]
        awaited = (name for bundle_id in bundles for name in self.attendance(bundle_id, now_s).awaited)
        return [name for name in awaited if name not in self._checks.faults and not self._misfits(name, now_s)]

    def health(self, now_s: float, anchor_ids: list[str] | None = None) -> list[AnchorHealth]:
        """Describe some anchors, or every one."""
        return [self._health(name, now_s) for name in anchor_ids or self.received_bytes]

    def _health(self, name: str, now_s: float) -> AnchorHealth:
        status = self._roster.up(name, now_s)
        state: State = "up"
        problem: str | None
        if status is None:
            status, state, problem = Status(online=False), "offline", "it is not connected to the broker"
        elif problem := self._misfit(name, status, now_s) or self._refusal(name, now_s):
            state = "refused"
        elif fault := self._checks.faults.get(name):
            state, problem = fault.kind, fault.message
        elif status.silent_s is None or status.silent_s > SILENT_S + (status.pause_s or 0):
            state, problem = "silent", _loss(status) or "it is connected, but hears no tags"
        elif problem := _loss(status):
            state = "refused"
        return {
            "id": name,
            "up": state == "up",
            "state": state,
            "problem": problem,
            "source": status.source,
            "release": status.release,
            "behind": _is_behind(status),
            "bundle": status.bundle,
            "revision": status.revision,
            "refusal": status.refusal,
            "reports": status.reports,
            "reports_hz": round(self._rates.get(name, (0, 0, 0.0))[2], 1) if status.online else 0.0,
            "received_bytes": self.received_bytes.get(name, 0),
            "drops": status.drops,
        }

    def _is_following(self, status: Status | None, now_s: float) -> bool:
        return bool(status and status.offer and not status.refusal) and now_s < self._changed_s + FOLLOWING_S

    def _is_other(self, name: str, status: Status) -> bool:
        """Say whether an anchor sends its measurements to a server that runs a model, as it should."""
        return self._others is not None and (name in self._others or bool(status.passes_on))

    def _misfits(self, name: str, now_s: float) -> bool:
        return bool((status := self._roster.up(name, now_s)) and self._misfit(name, status, now_s))

    def _misfit(self, name: str, status: Status, now_s: float) -> str | None:
        """Say why the server cannot use what an anchor with this status sends."""
        if status.bundle == self._bundle_id or self._is_other(name, status) or self._is_following(status, now_s):
            return None
        if status.offer:
            return f"it has not taken the server's model: {status.refusal or 'it is still fetching it'}"
        return bundle_misfit(status.bundle, self._bundle_id)

    def _refusal(self, name: str, now_s: float) -> str | None:
        """Say why an anchor's latest message was refused. By the time that this lapses, the anchor reads as silent."""
        refused_s, reason = self._refusals.get(name, (now_s, None))
        return reason if now_s < refused_s + SILENT_S + EXPIRY_S else None


def _is_behind(status: Status) -> bool:
    """Releases up to 0.2.0 do not say which they are. The server speaks for a gateway, so that is never behind."""
    if status.release is None:
        return status.online and status.pause_s is None
    return status.release != RELEASE and _numbers(status.release) < _numbers(RELEASE)


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", release)[:3]]


def _loss(status: Status) -> str | None:
    """Say why an anchor drops every report, if it does."""
    if status.dropping == "no_input":
        return status.drop_reasons.get("no_input", "it has no input")
    return status.dropping and f"it drops every report: {status.drop_reasons.get(status.dropping, status.dropping)}"
