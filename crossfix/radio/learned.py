"""What a site has learned of its ranges and angles."""

from dataclasses import dataclass, replace

import numpy as np

from crossfix.shared.reports import Joined
from crossfix.shared.site.calibration import ErrorModel


@dataclass(frozen=True)
class Learned:
    """It comes on top of the site file's calibration: a calibrated range = scale x true range + bias."""

    error_model: ErrorModel
    range_bias_m: float = 0.0
    range_scale: float = 1.0
    #: The standard deviation, along each axis, of a shift of the position that all anchors agree on.
    shared_error_m: float = 0.0

    def true_ranges_m(self, range_m: np.ndarray) -> np.ndarray:
        """Correct calibrated ranges."""
        return (range_m - self.range_bias_m) / self.range_scale

    def corrected(self, joined: Joined) -> Joined:
        """Correct calibrated reports."""
        if (self.range_bias_m, self.range_scale) == (0, 1):
            return joined
        return Joined(replace(joined.reports, range_m=self.true_ranges_m(joined.reports.range_m)), joined.fix)
