"""Correcting reports with the site file's calibration."""

from dataclasses import replace

import numpy as np

from crossfix.shared.geometry import wrap_deg
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.reports.per_axis import azimuth_from_per_axis, per_axis_from_azimuth
from crossfix.shared.site import Site

_NEED_A_POSE = ("azimuth_deg", "elevation_deg", "range_m")


def apply_calibration(site: Site, reports: Reports) -> Reports:
    """Return corrected reports. This happens once: when a recording is joined, or as an anchor takes them in.

    Anchors with `surveyed = false` lose their directions and ranges here, so that no engine or track can use them.
    """
    if not site.surveyed.all():
        reports = levels_only(reports, ~site.surveyed[reports.anchor])
    tables, anchor = site.corrections, reports.anchor
    if "per_axis" in tables:
        reports = read_angles_as(reports, tables["per_axis"][anchor], per_axis=True)
    if "spherical" in tables:
        reports = read_angles_as(reports, tables["spherical"][anchor], per_axis=False)
    columns = {}
    if "range_bias_m" in tables:
        columns["range_m"] = reports.range_m - tables["range_bias_m"][anchor]
    if "range_scale" in tables:
        columns["range_m"] = columns.get("range_m", reports.range_m) / tables["range_scale"][anchor]
    if "azimuth_scale" in tables:
        columns["azimuth_deg"] = wrap_deg(reports.azimuth_deg) / tables["azimuth_scale"][anchor]
    if "elevation_scale" in tables:
        columns["elevation_deg"] = reports.elevation_deg / tables["elevation_scale"][anchor]
    if "gain_db" in tables:
        columns["rssi_dbm"] = reports.rssi_dbm - tables["gain_db"][anchor]
    if "phasors" in tables:
        columns["iq"] = reports.iq * tables["phasors"][anchor, reports.polarization]
    if "decoupling" in tables:
        iq = columns.get("iq", reports.iq)
        decoupled = mixed(iq, tables["decoupling"], tables["coupling_kind"][anchor, reports.polarization])
        decoupled[iq == 0] = 0  # An element that was not sampled stays so.
        columns["iq"] = decoupled
    return replace(reports, **columns) if columns else reports


def levels_only(reports: Reports, rows: np.ndarray) -> Reports:
    """Blank the IQ, angles and ranges in the rows of a mask (row,). Their levels still tell who hears a tag."""
    blanked = {name: np.where(rows, np.nan, getattr(reports, name)) for name in _NEED_A_POSE}
    return replace(reports, iq=np.where(rows[:, None], 0, reports.iq), **blanked)


def mixed(iq: np.ndarray, matrices: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """Multiply each row of IQ (row, element) by the matrix (kind, element, element) of its kind (row,)."""
    result = np.empty_like(iq)
    for present in np.flatnonzero(np.bincount(kind)).tolist():
        rows = np.flatnonzero(kind == present)
        result[rows] = iq[rows] @ matrices[present].T
    return result


def calibrated(site: Site, joined: Joined) -> Joined:
    """Apply a site's calibration to fixes that were read without it."""
    return Joined(apply_calibration(site, joined.reports), joined.fix)


def read_angles_as(reports: Reports, rows: np.ndarray | bool = True, *, per_axis: bool) -> Reports:
    """Take the anchors' two angles for a per-axis pair, or for a spherical one, in all rows or those of a mask (row,).

    Each row says how it was read, so one that was read that way already stays as it is.
    """
    changed = rows & (reports.from_per_axis != per_axis)
    convert = azimuth_from_per_axis if per_axis else per_axis_from_azimuth
    azimuth_deg = reports.azimuth_deg.copy()
    azimuth_deg[changed] = convert(azimuth_deg[changed].astype(float), reports.elevation_deg[changed].astype(float))
    return replace(reports, azimuth_deg=azimuth_deg, from_per_axis=reports.from_per_axis ^ changed)
