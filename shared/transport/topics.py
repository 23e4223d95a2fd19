"""The MQTT topics of a site."""

import re
import zlib
from urllib.parse import unquote

import numpy as np
from pydantic import TypeAdapter, ValidationError

from crossfix.shared.errors import InputError
from crossfix.shared.reports.identities import identity_of, may_be_identity
from crossfix.shared.site.schema import Name, explain

SERVER_NODE = "server"
#: Where Home Assistant looks for devices, unless it is set up otherwise.
DISCOVERY_PREFIX = "homeassistant"
#: The status of every site's server, for an anchor that does not know its own site yet.
ANY_SERVER = f"crossfix/+/status/{SERVER_NODE}"

_NAME: TypeAdapter[str] = TypeAdapter(Name)
_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%/+#"})


def level(name: str) -> str:
    """Make a name safe as one level of a topic."""
    return name.translate(_ESCAPES)


def partition_of(tags: np.ndarray, partitions: int) -> np.ndarray:
    """Return each tag's partition (row,): CRC-32 of its UTF-8, modulo the number of partitions.

    An address or a beacon's id counts in one spelling, so that one worker gets the tag whatever hears it.
    """
    names = tags.tolist()
    if any(map(may_be_identity, set(map(len, names)))):
        names = [identity_of(name) or name for name in names]
    return np.fromiter(map(zlib.crc32, map(str.encode, names)), np.int64, len(names)) % partitions


def plain_name(name: str) -> str:
    """Reduce a name to ASCII letters, digits, `_` and `-`. If that changes it, a checksum keeps it distinct."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return safe if safe == name else f"{safe}-{zlib.crc32(name.encode()):08x}"


def check_anchor_id(name: str) -> None:
    """Refuse an id that no site file could hold, or whose topics would be a server's."""
    try:
        _NAME.validate_python(name)
    except ValidationError as error:
        raise InputError(f"the anchor id {name[:100]!r}: {explain(error)}") from error
    if is_worker(name):
        raise InputError(f"the id {name!r} is the fusion server's on MQTT: rename that anchor")


def is_worker(name: str) -> bool:
    """Say whether a node's name is one that `worker_name` gives."""
    return re.fullmatch(rf"{SERVER_NODE}(-api|-\d+)?", name) is not None


def login_name(anchor_id: str) -> str:
    """Return an anchor's user name at the broker, which is also safe in a URL and as a file's name."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", anchor_id)
    return f"anchor-{safe}" if safe == anchor_id else f"anchor-{safe}.{zlib.crc32(anchor_id.encode()):08x}"


def id_in_login(login: str) -> str | None:
    """Return the anchor's id that a user name holds. One with a checksum holds none."""
    match = re.fullmatch(r"anchor-([A-Za-z0-9_-]+)", login)
    return match[1] if match else None


def site_name_of(topic: str) -> str:
    """Return the name of the site that one of Crossfix's topics is under."""
    return unquote(topic.split("/")[1])


def worker_name(partitions: list[int]) -> str:
    """Name a server after the lowest partition that it fuses. One that fuses partition 0 is plain `SERVER_NODE`."""
    return SERVER_NODE if 0 in partitions else f"{SERVER_NODE}-{min(partitions, default='api')}"


class Topics:
    """A topic that a node publishes ends in the node's name, so a broker's ACL can tie the two together."""

    def __init__(self, site_name: str) -> None:
        self.prefix = f"crossfix/{level(site_name)}/"
        self.positions = self.prefix + "positions"
        self.events = self.prefix + "events"
        self.alerts = self.prefix + "alerts"
        #: What the server makes of all that comes on `telemetry/<node>`.
        self.telemetry, self.presses = self.prefix + "telemetry", self.prefix + "presses"
        #: The tags' states for Home Assistant lie under this, and its discovery topics have this node id.
        self.home_assistant, self.discovery_node = self.prefix + "home-assistant", f"crossfix_{plain_name(site_name)}"
        #: Servers that share a site tell each other here of a tag that was deleted.
        self.forget = self.prefix + "forget"
        #: Any message here makes every anchor copy its reports to `raw/<anchor>` for a few seconds.
        self.tap = self.prefix + "tap"
        #: Any message here makes every anchor send `levels/<anchor>` for a few seconds.
        self.identify = self.prefix + "identify"
        #: The server's offer of a site and a model. Their pieces lie under it.
        self.rollout = self.prefix + "rollout"

    def piece(self, kind: str, number: int) -> str:
        """Return the topic of one piece of the offer's site or model."""
        return f"{self.rollout}/{kind}/{number}"

    def embedding(self, sender: str | None, reader: str | None) -> str:
        """Return the topic of one anchor's embeddings for another, or with None the filter for all senders or readers.

        It names its reader, so an ACL can keep other anchors out without knowing who is whose neighbour.
        """
        return self.of("embedding", sender, "+" if reader is None else level(reader))

    def of(self, kind: str, node: str | None = None, partition: int | str | None = None) -> str:
        """Return a node's topic of some kind, or with no node the filter for all of them."""
        middle = "" if partition is None else f"{partition}/"
        return f"{self.prefix}{kind}/{middle}{'+' if node is None else level(node)}"

    def partitioned(
        self, kind: str, node: str, tags: np.ndarray, partitions: int
    ) -> list[tuple[str, np.ndarray | slice]]:
        """Share tags (row,) out: return each topic that gets any, and its rows."""
        if partitions == 1:
            return [(self.of(kind, node, 0), slice(None))]
        partition = partition_of(tags, partitions)
        return [(self.of(kind, node, number), partition == number) for number in sorted(set(partition.tolist()))]

    def parse(self, topic: str) -> tuple[str, str]:
        """Return a topic's kind and node. The kind is empty for a topic that is not this site's."""
        if not topic.startswith(self.prefix):
            return "", ""
        levels = topic[len(self.prefix) :].split("/")
        return levels[0], unquote(levels[-1])
