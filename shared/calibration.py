"""Correcting reports with the site file's calibration."""

from dataclasses import replace

from shared.geometry import wrap_deg
from shared.reports import Reports
from shared.site import Site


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
    return replace(reports, **columns) if columns else reports
