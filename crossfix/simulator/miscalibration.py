"""The faults that a site's calibration corrects, put into reports that are free of them."""

from dataclasses import replace

import numpy as np

from crossfix.shared.geometry import wrap_deg
from crossfix.shared.reports import Reports
from crossfix.shared.reports.correction import read_angles_as
from crossfix.shared.site import Site


def undo_calibration(site: Site, reports: Reports) -> Reports:
    """Return the reports that `apply_calibration` turns into these: its steps inverted, from last to first.

    `array_scale`, and `mirrored` for an array, need no step: they are in `Site.elements_m`, which the channel uses.
    """
    tables, anchor = site.corrections, reports.anchor
    if "decoupling" in tables:
        iq = reports.iq.copy()
        for index in np.unique(anchor).tolist():
            rows = np.flatnonzero(anchor == index)
            for polarization, coupling in enumerate(np.linalg.pinv(tables["decoupling"][index])):
                alike = rows[reports.polarization[rows] == polarization]
                iq[alike] = iq[alike] @ coupling.T
        reports = replace(reports, iq=iq)
    if "phasors" in tables:
        reports = replace(reports, iq=reports.iq / tables["phasors"][anchor, reports.polarization])
    if "elevation_scale" in tables:
        reports = replace(reports, elevation_deg=reports.elevation_deg * tables["elevation_scale"][anchor])
    if "azimuth_scale" in tables:
        reports = replace(reports, azimuth_deg=wrap_deg(reports.azimuth_deg * tables["azimuth_scale"][anchor]))
    if "range_scale" in tables:
        reports = replace(reports, range_m=reports.range_m * tables["range_scale"][anchor])
    if "range_bias_m" in tables:
        reports = replace(reports, range_m=reports.range_m + tables["range_bias_m"][anchor])
    if "per_axis" in tables:
        reports = read_angles_as(replace(reports, from_per_axis=tables["per_axis"][anchor]), per_axis=False)
    return reports
