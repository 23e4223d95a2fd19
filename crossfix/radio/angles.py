"""Azimuths and elevations that an anchor reports. One that came by a blocked path may point anywhere."""

import math

import numpy as np

from crossfix.radio.cells import Cells, Sightlines
from crossfix.radio.quantity import Quantity
from crossfix.shared.site.calibration import ErrorModel

#: Nearer than this to an anchor's z axis, the angles turn too fast to be linearised.
_NEAREST_M = 0.3


class _Angle(Quantity):
    """In `squared_error`, the chord between two directions stands for their angle. It needs no trigonometry."""

    to_si = math.pi / 180

    def scale(self, model: ErrorModel, *, ranged: bool) -> float:
        """See `Quantity`."""
        return self.to_si * getattr(model, self.column) * (model.ranged_angle_factor if ranged else 1)

    def residual(self, value: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """See `Quantity`."""
        return (value - predicted + np.pi) % (2 * np.pi) - np.pi


class Azimuth(_Angle):
    """The angle from the boresight towards the anchor's y axis."""

    name, column, span, error_keys = "azimuth", "azimuth_deg", 2 * math.pi, ("azimuth_deg", "ranged_angle_factor")

    def predicted(self, local_m: np.ndarray) -> np.ndarray:
        """See `Quantity`."""
        return np.arctan2(local_m[1], local_m[0])

    def jacobian(self, local_m: np.ndarray) -> np.ndarray:
        """See `Quantity`."""
        x_m, y_m, z_m = local_m
        return np.array([-y_m, x_m, 0 * z_m]) / np.maximum(x_m * x_m + y_m * y_m, _NEAREST_M**2)

    def squared_error(self, value: np.ndarray, lines: Sightlines) -> np.ndarray:
        """See `Quantity`."""
        return 2 - 2 * (lines.local_m[0] * np.cos(value) + lines.local_m[1] * np.sin(value)) / lines.flat_m

    def blur(self, cells: Cells, lines: Sightlines) -> np.ndarray:
        """See `Quantity`."""
        return cells.wide_m2[lines.fix] / np.square(lines.flat_m)


class Elevation(_Angle):
    """The angle from the anchor's xy plane towards its z axis."""

    name, column, span, error_keys = "elevation", "elevation_deg", math.pi, ("elevation_deg", "ranged_angle_factor")

    def predicted(self, local_m: np.ndarray) -> np.ndarray:
        """See `Quantity`."""
        return np.arctan2(local_m[2], np.hypot(local_m[0], local_m[1]))

    def jacobian(self, local_m: np.ndarray) -> np.ndarray:
        """See `Quantity`."""
        x_m, y_m, z_m = local_m
        flat_m = np.maximum(np.hypot(x_m, y_m), _NEAREST_M)
        return np.array([-x_m * z_m / flat_m, -y_m * z_m / flat_m, flat_m]) / (flat_m * flat_m + z_m * z_m)

    def squared_error(self, value: np.ndarray, lines: Sightlines) -> np.ndarray:
        """See `Quantity`."""
        return 2 - 2 * (lines.flat_m * np.cos(value) + lines.local_m[2] * np.sin(value)) / lines.distance_m

    def blur(self, cells: Cells, lines: Sightlines) -> np.ndarray:
        """See `Quantity`."""
        return (cells.wide_m2 + cells.tall_m2)[lines.fix] / lines.distance_m2


AZIMUTH, ELEVATION = Azimuth(), Elevation()
