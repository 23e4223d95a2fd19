"""Ranges, as UWB, Wi-Fi round-trip timing and Bluetooth channel sounding measure them."""

import numpy as np

from crossfix.radio.cells import TINY_M2, Cells, Sightlines
from crossfix.radio.quantity import Quantity
from crossfix.shared.site.calibration import ErrorModel


def detour_density(
    excess_m: np.ndarray, distance_m: np.ndarray, model: ErrorModel, blur_m2: np.ndarray | float = 0.0
) -> np.ndarray:
    """Return the density, in 1 / m, of the length that a blocked path adds to a distance.

    It follows a Lomax distribution, whose tail is so heavy that a detour's size says little. The step at no excess is
    blurred by the error of a clear range, and by any further variance.
    """
    median_m = model.blocked_excess_m + model.blocked_growth * distance_m
    onset = excess_m / np.sqrt(excess_m * excess_m + (2 * model.range_m**2 + blur_m2)) + 1
    return onset * median_m / (2 * np.square(median_m + np.abs(excess_m)))


class Range(Quantity):
    """The distance. A blocked path only ever adds to it, and the longer the path, the more."""

    name, column, to_si, span = "range", "range_m", 1.0, 30.0
    error_keys = ("range_m", "blocked_excess_m", "blocked_growth")

    def predicted(self, local_m: np.ndarray) -> np.ndarray:
        """See `Quantity`."""
        return np.sqrt(np.square(local_m).sum(axis=0) + TINY_M2)

    def jacobian(self, local_m: np.ndarray) -> np.ndarray:
        """See `Quantity`."""
        return local_m / self.predicted(local_m)

    def scale(self, model: ErrorModel, *, ranged: bool) -> float:
        """See `Quantity`."""
        return model.range_m

    def squared_error(self, value: np.ndarray, lines: Sightlines) -> np.ndarray:
        """See `Quantity`."""
        return np.square(value - lines.distance_m)

    def blur(self, cells: Cells, lines: Sightlines) -> np.ndarray:
        """See `Quantity`."""
        steepness = np.square(lines.offset_m[2]) / lines.distance_m2
        return steepness * cells.tall_m2[lines.fix] + cells.deep_m2[lines.fix]

    def blocked_density(self, value: np.ndarray, cells: Cells, lines: Sightlines, model: ErrorModel) -> np.ndarray:
        """See `Quantity`."""
        blur_m2 = 0.0 if cells.are_points else cells.deep_m2[lines.fix]
        return self.span * detour_density(value - lines.distance_m, lines.distance_m, model, blur_m2)


RANGE = Range()
