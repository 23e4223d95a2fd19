"""Correcting reports with the site file's calibration."""

from dataclasses import replace

import numpy as np

from shared.reports import Reports
from shared.site import Site


def apply_calibration(site: Site, reports: Reports) -> Reports:
    """Return corrected reports. This happens once: when a recording is joined, or as an anchor takes them in."""
    bias_m = np.array([anchor.calibration.range_bias_m for anchor in site.anchors], np.float32)
    return replace(reports, range_m=reports.range_m - bias_m[reports.anchor])
