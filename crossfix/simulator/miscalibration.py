"""The faults that a site's calibration and its boards' profiles correct, put into reports that are free of them."""

from dataclasses import replace

import numpy as np

from crossfix.shared.geometry import wrap_deg
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.reports.correction import calibrated, mixed, read_angles_as
from crossfix.shared.site import Site


def undo_calibration(site: Site, reports: Reports) -> Reports:
    """Return the reports that `apply_calibration` turns into these: its steps inverted, from last to first.

    `array_scale`, and `mirrored` for an array, need no step: they are in `Site.elements_m`, which the channel uses.
    """
    tables, anchor = site.corrections, reports.anchor
    if "decoupling" in tables:
        kind = tables["coupling_kind"][anchor, reports.polarization]
        reports = replace(reports, iq=mixed(reports.iq, np.linalg.pinv(tables["decoupling"]), kind))
    if "phasors" in tables:
        reports = replace(reports, iq=reports.iq / tables["phasors"][anchor, reports.polarization])
    if "gain_db" in tables:
        reports = replace(reports, rssi_dbm=reports.rssi_dbm + tables["gain_db"][anchor])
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


def recalibrated(joined: Joined, read_with: Site, site: Site | None) -> Joined:
    """Return fixes that were read with one site's calibration as if read with another's, or with none."""
    if site is read_with:
        return joined
    raw = Joined(undo_calibration(read_with, joined.reports), joined.fix)
    return raw if site is None else calibrated(site, raw)
