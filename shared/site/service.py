"""The keys of a site file that shape the running service. A bundle does not depend on them."""

from typing import Self

from pydantic import Field, model_validator

from crossfix.shared.site.schema import Name, Point2, Section

PLAN_NAME = r"(?i)\.(png|jpe?g|webp|svg)$"


class Zone(Section):
    """A named part of a floor, or of all floors."""

    name: Name
    polygon_m: tuple[Point2, ...] = Field(min_length=3, max_length=10_000)
    #: Left out, the zone spans all floors.
    floor: Name | None = None


class Joining(Section):
    """How long the live processes wait for the parts of one fix."""

    #: An anchor waits this long for more of its own rows of one packet.
    anchor_window_s: float = Field(default=0.02, gt=0, le=5)
    #: One packet's reports reach the anchor processes within this time of each other.
    spread_s: float = Field(default=0.1, gt=0, le=5)
    #: The allowance for one hop through the broker.
    transit_s: float = Field(default=0.05, gt=0, le=5)
    #: Reports that are joined by time make one fix within this time of the first. Left out, each tag's rhythm sets it.
    window_s: float | None = Field(default=None, gt=0, le=60)
    #: Latents and measurements are spread over this many topics, by tag.
    partitions: int = Field(default=1, ge=1, le=1024)

    @property
    def prompt_s(self) -> float:
        """Reports of one counter that come this close together are surely of one packet.

        It is under `spread_s`, whose default is also the interval of the common 10 Hz tag.
        """
        return 0.75 * self.spread_s

    @property
    def tuple_deadline_s(self) -> float:
        """How long a tuple's host waits after the first embedding."""
        return self.anchor_window_s + self.spread_s + self.transit_s

    @property
    def server_deadline_s(self) -> float:
        """How long the server waits after the first latent: the last host may start a spread later."""
        return self.tuple_deadline_s + self.spread_s + self.transit_s


class Tracking(Section):
    """How tags come and go."""

    #: A tag that has had no fix for this long is marked stale.
    stale_s: float = Field(default=5.0, gt=0, le=1e7)
    #: After this long it is gone, and raises a `lost` event.
    gone_s: float = Field(default=30.0, gt=0, le=1e7)
    #: Whether tags that `[tags]` does not list are ignored.
    only_listed: bool = False
    #: How many tags one server follows at once, beside the listed ones.
    max_tags: int = Field(default=20_000, ge=1, le=1_000_000)
    #: A tag that has just changed zone must get this far from the border before it can change back.
    zone_margin_m: float = Field(default=0.5, ge=0, le=100)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gone_s < self.stale_s:
            raise ValueError(f"gone_s ({self.gone_s:g}) must be at least stale_s ({self.stale_s:g})")
        return self


class Retention(Section):
    """What the history keeps."""

    #: A tag's position is stored this often, and whenever its zones change. 0 stores every fix.
    sample_s: float = Field(default=1.0, ge=0, le=3600)
    retention_days: float = Field(default=30.0, gt=0, le=36_500)
    #: How long the daily totals of the reports are kept.
    totals_days: float = Field(default=400.0, gt=0, le=36_500)


class FloorPlan(Section):
    """A picture under the map. It covers the area, unless its own lower left and upper right corners are given."""

    image: str = Field(pattern=PLAN_NAME)
    min_m: Point2 | None = None
    max_m: Point2 | None = None
