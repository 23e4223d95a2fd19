"""What a site has learned from its traffic. It lies on top of the site file, and never replaces it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from crossfix.shared.geometry import wrap_deg, yaw_pitch_roll_deg
from crossfix.shared.reports import Joined
from crossfix.shared.site import Anchor, Site
from crossfix.shared.site.calibration import ErrorModel


@dataclass(frozen=True)
class Correction:
    """How one anchor differs from what the site file says. All zeros mean that it does not."""

    #: Along the world's x, y and z.
    shift_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    #: A rotation vector in the world's frame: z is a turn to the left, and x and y are a tilt.
    turn_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    #: These two add to the bias and the scale that all anchors share.
    range_bias_m: float = 0.0
    range_stretch: float = 0.0
    #: The shares by which its reported angles are too large.
    azimuth_stretch: float = 0.0
    elevation_stretch: float = 0.0

    @property
    def changes_pose(self) -> bool:
        """Whether it moves or turns the anchor."""
        return any(self.shift_m) or any(self.turn_deg)


@dataclass(frozen=True)
class Learned:
    """There are two ways to use it, and they must not be mixed.

    An engine on the site as `posed` takes reports as `corrected`. The site as `applied` needs nothing more.
    """

    #: With errors on the large side of what the traffic shows.
    error_model: ErrorModel
    #: What all anchors share: a calibrated range = scale x true range + bias.
    range_bias_m: float = 0.0
    range_scale: float = 1.0
    #: The standard deviation, along each axis, of a shift of the position that all anchors agree on.
    shared_error_m: float = 0.0
    #: By anchor id, the corrections that have been taken up.
    corrections: dict[str, Correction] = field(default_factory=dict)
    #: By anchor id, the standard deviation of each number of its correction, whether or not it has one. It is 0 for
    #: what the anchor's measurements do not depend on. An anchor that the sample has not heard is left out.
    deviations: dict[str, Correction] = field(default_factory=dict)
    #: By the id of each gateway that has been heard, by how much its levels are higher than the site file says.
    gains_db: dict[str, float] = field(default_factory=dict)
    #: The mean horizontal error to expect of a single fix, or None until there is traffic to tell it from.
    accuracy_m: float | None = None
    #: How many places it was learned from.
    places: int = 0
    #: The anchors that may be far from where the site file has them, such as one that was knocked.
    loose_ids: frozenset[str] = frozenset()
    #: The likeliest error model, from which the next fit sets out.
    likeliest_errors: ErrorModel | None = None

    def to_json(self) -> dict[str, Any]:
        """Return it as plain JSON values."""
        return dict(TypeAdapter(type(self)).dump_python(self, mode="json"))

    @classmethod
    def from_json(cls, values: Any) -> Self:
        """Undo `to_json`. Raises ValueError for anything else."""
        return TypeAdapter(cls).validate_python(values)

    def forgetting(self, anchor_id: str) -> Self:
        """Drop what is known of an anchor, so that it is learned anew under a wide prior."""
        corrections, deviations = (
            {name: each for name, each in table.items() if name != anchor_id}
            for table in (self.corrections, self.deviations)
        )
        return replace(self, corrections=corrections, deviations=deviations, loose_ids=self.loose_ids | {anchor_id})

    def corrected(self, site: Site, joined: Joined) -> Joined:
        """Correct the ranges, angles and levels of calibrated reports."""
        if self.gains_db:
            heard, row = np.unique(joined.reports.anchor, return_inverse=True)
            gain_db = np.array([self.gains_db.get(site.anchor_ids[each], 0) for each in heard.tolist()], np.float32)
            joined = Joined(replace(joined.reports, rssi_dbm=joined.reports.rssi_dbm - gain_db[row]), joined.fix)
        if not self.corrections and (self.range_bias_m, self.range_scale) == (0, 1):
            return joined
        reports = joined.reports
        heard, row = np.unique(reports.anchor, return_inverse=True)
        terms = np.array([self.terms(site.anchor_ids[anchor]) for anchor in heard.tolist()], np.float32)
        bias_m, range_scale, azimuth_scale, elevation_scale = terms.reshape(-1, 4)[row].T
        reports = replace(
            reports,
            range_m=(reports.range_m - bias_m) / range_scale,
            azimuth_deg=wrap_deg(reports.azimuth_deg) / azimuth_scale,
            elevation_deg=reports.elevation_deg / elevation_scale,
        )
        return Joined(reports, joined.fix)

    def posed(self, site: Site) -> Site:
        """Return the site with its anchors moved and turned. It is this very site if none is."""
        if not any(each.changes_pose for each in self.corrections.values()):
            return site
        return site.changed(anchors=[self._posed(site, index) for index in range(len(site.anchors))])

    def applied(self, site: Site) -> Site:
        """Return the site with all of it written in: poses, calibration and the error model."""
        anchors = []
        for index, name in enumerate(site.anchor_ids):
            anchor, (bias_m, *scales) = self._posed(site, index), self.terms(name)
            old = anchor.calibration
            keys = {"range_bias_m": round(old.range_bias_m + bias_m * old.range_scale, 4)}
            for key, scale in zip(("range_scale", "azimuth_scale", "elevation_scale"), scales, strict=True):
                keys[key] = round(min(max(getattr(old, key) * scale, 0.5), 2), 4)
            # What all ranges share is not written into an array that was never seen to range.
            seen_to_range = (
                self.deviations.get(name, _NONE).range_bias_m or self.corrections.get(name, _NONE).range_bias_m
            )
            if anchor.array is not None and not seen_to_range:
                del keys["range_bias_m"], keys["range_scale"]
            if (bias_m, *scales) != (0, 1, 1, 1):
                anchor = anchor.model_copy(update={"calibration": old.model_copy(update=keys)})
            if name in self.gains_db:
                gain = {"gain_db": round(min(max(old.gain_db + self.gains_db[name], -60), 60), 1)}
                anchor = anchor.model_copy(update={"calibration": anchor.calibration.model_copy(update=gain)})
            anchors.append(anchor)
        errors = {
            key: float(f"{value:.3g}") for key, value in self.error_model if value != getattr(site.error_model, key)
        }
        if errors and self.accuracy_m:
            # The smaller errors would narrow the radii, and a site file has no key for the error that all share.
            own_share = 1 - np.pi / 2 * (self.shared_error_m / self.accuracy_m) ** 2
            errors["radius_scale"] = max(site.error_model.radius_scale, round(max(own_share, 0.25) ** -0.5, 2))
        return site.changed(anchors=anchors, error_model=site.error_model.model_copy(update=errors))

    def terms(self, anchor_id: str) -> tuple[float, float, float, float]:
        """Return an anchor's bias, and the scales of its range, azimuth and elevation."""
        own = self.corrections.get(anchor_id, _NONE)
        bias_m, scale = self.range_bias_m + own.range_bias_m, self.range_scale + own.range_stretch
        return bias_m, scale, 1 + own.azimuth_stretch, 1 + own.elevation_stretch

    def _posed(self, site: Site, index: int) -> Anchor:
        anchor = site.anchors[index]
        own, keys = self.corrections.get(anchor.id, _NONE), dict[str, Any]()
        if any(own.shift_m):
            keys["position_m"] = tuple((site.positions_m[index] + own.shift_m).round(4).tolist())
        if any(own.turn_deg):
            from scipy.spatial.transform import Rotation  # It takes half a second to load.

            rotation = Rotation.from_rotvec(own.turn_deg, degrees=True).as_matrix() @ site.rotations[index]
            angles_deg = yaw_pitch_roll_deg(rotation, [anchor.yaw_deg, anchor.pitch_deg, anchor.roll_deg])
            keys |= zip(("yaw_deg", "pitch_deg", "roll_deg"), (angles_deg.round(2) + 0.0).tolist(), strict=True)
        return anchor.model_copy(update=keys)


_NONE = Correction()
