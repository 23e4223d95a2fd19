"""The keys of a site file that `crossfix calibrate` fits."""

from shared.schema import Section


class AnchorCalibration(Section):
    """Corrections to one anchor's reports."""

    range_bias_m: float = 0.0
