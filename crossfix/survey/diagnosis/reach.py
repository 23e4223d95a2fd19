"""Whether reports can give positions at all: what keeps an anchor out of fixes, and fixes from being answered."""

from collections.abc import Iterator

import numpy as np

from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site
from crossfix.survey.diagnosis.findings import Finding, listed
from crossfix.survey.diagnosis.layout import facing_away
from crossfix.survey.diagnosis.traffic import MIN_FIXES
from crossfix.survey.points import OUTSIDE_M

#: An engine that answers less than this share of the fixes owes the user a reason.
FEW_ANSWERED = 0.5
#: An anchor joins no fix if it shares less than this part of its own.
_MIN_SHARED = 0.02
#: Two anchors hear the same tags if they are this near, with less than this loss between them.
_NEIGHBOUR_M, _NEIGHBOUR_DB = 20.0, 10.0
#: An anchor that reports this share of its azimuths from in front of it is taken for a flat board.
_FLAT_BOARD_SHARE = 0.9


def ranges_in_wrong_units(site: Site, reports: Reports) -> str | None:
    """Say so if most ranges are several times longer than any in or around the site."""
    range_m = reports.range_m[np.isfinite(reports.range_m)]
    corners_m = np.vstack([site.positions_m, site.area.min_m, site.area.max_m])
    longest_m = np.linalg.norm(np.ptp(corners_m, axis=0)) + OUTSIDE_M
    if not len(range_m) or (usual_m := np.median(range_m)) < 3 * longest_m:
        return None
    return f"range_m is typically {usual_m:.0f}, far too long for the site: it looks like centimetres or millimetres"


def boards_facing_away(site: Site, reports: Reports) -> Iterator[Finding]:
    """Name the anchors that see only in front of them, by their array or their reports, and face away from the tags."""
    anchors, directed = len(site.anchors), np.isfinite(reports.azimuth_deg)
    azimuths = np.bincount(reports.anchor[directed], minlength=anchors)
    in_front = np.bincount(reports.anchor[directed], np.cos(np.radians(reports.azimuth_deg[directed])) > 0, anchors)
    flat = np.where(azimuths > 0, in_front >= _FLAT_BOARD_SHARE * azimuths, site.element_counts > 0)
    return facing_away(site, np.flatnonzero(flat & site.surveyed).tolist())


def has_neighbour(site: Site, anchor: int, among: np.ndarray) -> bool:
    """Whether any other anchor of a mask (anchor,) is so near, with so little between, that it hears the same tags."""
    own_m, others_m = site.path_origins_m[anchor], site.path_origins_m[among & (np.arange(len(among)) != anchor)]
    near_m = others_m[np.linalg.norm(others_m - own_m, axis=1) < _NEIGHBOUR_M]
    return bool(len(near_m) and (site.building.loss_db(own_m, near_m) < _NEIGHBOUR_DB).any())


def lone_anchors(site: Site, joined: Joined) -> Iterator[Finding]:
    """Name the anchors that join no fix, although a neighbour with little between them does."""
    heard = joined.heard(len(site.anchors))
    fixes, shared = heard.sum(axis=0), heard[heard.sum(axis=1) > 1].sum(axis=0)
    joins = shared > _MIN_SHARED * fixes
    for anchor in np.flatnonzero((fixes >= MIN_FIXES) & ~joins).tolist():
        if not has_neighbour(site, anchor, joins):
            continue
        own = heard[:, anchor]
        tags, time_s = set(joined.tag[own]), joined.time_s
        gap_s = np.median(time_s[own]) - np.median(time_s[~own])
        if tags.isdisjoint(joined.tag[~own]):
            advice = f"only it reports {listed('tag', sorted(tags))}: check that it spells ids as the others do."
        elif abs(gap_s) > np.ptp(time_s[own]) / 2:
            advice = (
                f"its times lie {abs(gap_s):.0f} s {'after' if gap_s > 0 else 'before'} the others': set its clock."
            )
        else:
            advice = "check its clock and its packet counter against the other anchors'."
        message = f"it joins no fix: {shared[anchor]} of its {fixes[anchor]} packets met another anchor's"
        yield Finding(f"anchor {site.anchor_ids[anchor]}", message, advice)


def why_unanswered(site: Site, joined: Joined) -> list[str]:
    """Give the reasons why an engine has no position for any of these fixes."""
    reports = joined.reports
    reasons = list(filter(None, [ranges_in_wrong_units(site, reports)]))
    directed = reports.has_iq | np.isfinite(reports.azimuth_deg)
    measured = directed | np.isfinite(reports.range_m) | np.isfinite(reports.elevation_deg)
    if unplaced := int((np.bincount(joined.fix, ~site.surveyed[reports.anchor]) > 0).sum()):
        reasons.append(
            f"{unplaced / len(joined):.0%} were heard by anchors with surveyed = false, which count only once "
            "`crossfix calibrate` has placed them"
        )
    anchors = joined.where(measured).heard(len(site.anchors)).sum(axis=1)
    if (empty := len(joined) - len(anchors)) and not unplaced:
        reasons.append(f"{empty / len(joined):.0%} hold no IQ, angle or range")
    if lone := int((anchors == 1).sum()):
        reasons.append(
            f"{lone / len(joined):.0%} come from one anchor: either no other is in range, or the anchors' "
            "tag ids, counters or clocks differ"
        )
    if not directed.any() and (pairs := int((anchors == 2).sum())):
        reasons.append(f"{pairs / len(joined):.0%} hold only two ranges, which fit two places")
    return reasons or ["the anchors' measurements agree on no one place"]
