"""The keys of a site file that shape the running service. A bundle does not depend on them."""

from pydantic import Field

from shared.schema import Name, Point2, Section


class Zone(Section):
    """A named part of the floor."""

    name: Name
    polygon_m: tuple[Point2, ...] = Field(min_length=3, max_length=10_000)


class Joining(Section):
    """How long the live processes wait for the parts of one fix."""

    #: An anchor waits this long for more of its own rows of one packet.
    anchor_window_s: float = Field(0.02, gt=0, le=5)
    #: One packet's reports reach the anchor processes within this time of each other.
    spread_s: float = Field(0.1, gt=0, le=5)
    #: The allowance for one hop through the broker.
    transit_s: float = Field(0.05, gt=0, le=5)
    #: Reports with no counter make one fix when they come within this time of the first.
    window_s: float = Field(0.1, gt=0, le=60)
    #: Latents and measurements are spread over this many topics, by tag.
    partitions: int = Field(1, ge=1, le=1024)

    @property
    def tuple_deadline_s(self) -> float:
        """How long a tuple's host waits after the first embedding."""
        return self.anchor_window_s + self.spread_s + self.transit_s

    @property
    def server_deadline_s(self) -> float:
        """How long the server waits after the first latent: the last host may start a spread later."""
        return self.tuple_deadline_s + self.spread_s + self.transit_s
