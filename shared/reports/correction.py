"""Correcting reports with the site file's calibration."""

from dataclasses import replace

import numpy as np

from crossfix.shared.geometry import wrap_deg
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site

#: Each row gathers a matrix, so a large batch is taken in steps.
_ROWS_PER_STEP = 256


def apply_calibration(site: Site, reports: Reports) -> Reports:
    """Return corrected reports. This happens once: when a recording is joined, or as an anchor takes them in."""
    tables, anchor = site.corrections, reports.anchor
    columns = {}
    if "range_bias_m" in tables:
        columns["range_m"] = reports.range_m - tables["range_bias_m"][anchor]
    if "range_scale" in tables:
        columns["range_m"] = columns.get("range_m", reports.range_m) / tables["range_scale"][anchor]
    if "azimuth_scale" in tables:
        columns["azimuth_deg"] = wrap_deg(reports.azimuth_deg) / tables["azimuth_scale"][anchor]
    if "elevation_scale" in tables:
        columns["elevation_deg"] = reports.elevation_deg / tables["elevation_scale"][anchor]
    if "phasors" in tables:
        columns["iq"] = reports.iq * tables["phasors"][anchor, reports.polarization]
    if "decoupling" in tables:
        iq = columns.get("iq", reports.iq)
        columns["iq"] = np.empty_like(iq)
        for start in range(0, len(iq), _ROWS_PER_STEP):
            rows = slice(start, start + _ROWS_PER_STEP)
            matrices = tables["decoupling"][anchor[rows], reports.polarization[rows]]
            columns["iq"][rows] = np.where(iq[rows] == 0, 0, (matrices @ iq[rows, :, None])[..., 0])
    return replace(reports, **columns) if columns else reports
