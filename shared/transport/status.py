"""What each node says of itself, and who is up."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, parse_json
from crossfix.shared.transport.topics import Topics

HEARTBEAT_S = 0.5
#: A node that lags by this much sends its status this often instead.
NOTABLE_LAG_S, REPORT_S = 0.02, 0.2
#: A node that has said nothing for this long is down, whatever its last status was.
EXPIRY_S = 2.5
#: An anchor that has had no report for this long is silent, and counts as down.
SILENT_S = 5.0
MAX_STATUS_BYTES = 32 << 10
#: The release of Crossfix that this process runs.
RELEASE = version("crossfix")

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class Status(BaseModel):
    """The retained payload of `status/<node>`. Keys from later releases are ignored."""

    model_config = ConfigDict(allow_inf_nan=False)

    online: bool
    #: The release that the node runs. Those up to 0.2.0 do not say, and nor does a gateway.
    release: str | None = Field(default=None, max_length=64)
    #: From a server. It changes whenever the server may have missed telemetry, so that anchors send that again.
    session: Digest | None = None
    #: The bundle whose latents the node makes or takes; None if it deals in measurements.
    bundle: Digest | None = None
    #: Whether an anchor's reports have lately been of no use to that bundle, so that it sends them as measurements.
    passes_on: bool | None = None
    #: `Site.geometry_id` of its site file.
    geometry: Digest | None = None
    #: `Site.revision` of the site that it runs, and for an anchor its `Site.setup_id`.
    revision: Digest | None = None
    setup: Digest | None = None
    #: For an anchor that gets its site from the server, the id of the last offer that it has checked.
    offer: Digest | None = None
    #: Why it does not run its site file and model as they now are.
    refusal: str | None = None
    source: str | None = None
    #: Rows that an anchor has taken in since it started, and the time since the last.
    reports: int = Field(default=0, ge=0, lt=2**63)
    silent_s: float | None = None
    #: For a gateway, how much longer than an anchor it may be silent, as it reports only now and then.
    pause_s: float | None = Field(default=None, ge=0)
    #: The cause in `drops` under which an anchor has lately dropped reports, if it has passed none on.
    dropping: str | None = None
    #: How far a replay has come, in the recording's seconds.
    replay_s: float | None = None
    #: How long its process takes over a batch, which is how long the next one waits. Left out unless it is notable.
    lag_s: float | None = Field(default=None, ge=0)
    #: From a server, while the site is overloaded: the most packets a second that a tag keeps.
    tag_limit_hz: float | None = Field(default=None, gt=0)
    #: From a server that shares its site: its partitions, how many tags it follows, and the silent anchors that have
    #: one of those near. The server that judges the alerts also names the workers of which it has missed a message.
    partitions: list[int] | None = None
    tags: int | None = Field(default=None, ge=0, lt=2**32)
    unheard: list[str] | None = None
    missed: list[str] | None = None
    drops: dict[str, Annotated[int, Field(ge=0, lt=2**63)]] = Field(default_factory=dict)
    drop_reasons: dict[str, str] = Field(default_factory=dict)

    def message(self, topics: Topics, node: str) -> Message:
        """Address this status."""
        return Message(topics.of("status", node), self.model_dump_json(exclude_none=True).encode(), retain=True)

    @staticmethod
    def parse(payload: bytes) -> "Status":
        """Read a payload. An empty one, which clears a retained status, means offline."""
        if len(payload) > MAX_STATUS_BYTES:
            raise BadMessageError(f"a status may hold at most {MAX_STATUS_BYTES} bytes")
        return parse_json(Status.model_validate_json, payload) if payload else Status(online=False)


class Roster:
    """The latest status of each of some nodes, timed on this process's monotonic clock."""

    def __init__(self, nodes: Iterable[str]) -> None:
        self.statuses: dict[str, Status | None] = dict.fromkeys(nodes)
        self._seen_s: dict[str, float] = {}

    def follow(self, nodes: Iterable[str]) -> None:
        """Change the set of nodes, and keep what is known of those that stay."""
        self.statuses = {node: self.statuses.get(node) for node in nodes}

    def update(self, node: str, payload: bytes, now_s: float) -> Status | None:
        """Take a status message. One from a node outside the set is ignored."""
        if node not in self.statuses:
            return None
        self._seen_s[node], self.statuses[node] = now_s, Status.parse(payload)
        return self.statuses[node]

    def up(self, node: str, now_s: float) -> Status | None:
        """Return a node's status if it is up."""
        status = self.statuses.get(node)
        return status if status and status.online and now_s < self._seen_s[node] + EXPIRY_S else None

    def runs(self, node: str, bundle: str | None, now_s: float) -> bool:
        """Say whether a node is up and runs this bundle."""
        return (status := self.up(node, now_s)) is not None and status.bundle == bundle and not status.passes_on
