"""Checks on the reports themselves, live or recorded."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crossfix.files.recording import read_reports
from crossfix.joining.recordings import read_joined, stray_counters
from crossfix.locating.engines import open_engine
from crossfix.ops.doctor.gateways import check_levels
from crossfix.ops.doctor.joining import check_counters
from crossfix.ops.doctor.verdicts import Verdict
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.calibration.calibrate import gain_from_turns
from crossfix.survey.diagnosis.diagnose import diagnose
from crossfix.survey.diagnosis.layout import wrong_units
from crossfix.survey.diagnosis.mistakes import CALIBRATE
from crossfix.survey.diagnosis.reach import (
    FEW_ANSWERED,
    boards_facing_away,
    has_neighbour,
    lone_anchors,
    why_unanswered,
)
from crossfix.survey.folds import some_of

#: The checks look at an even sample of up to this many rows.
MAX_ROWS = 400_000
#: Behind walls, an anchor's silence is a problem only if a neighbour has this many rows.
_HEARD_NEARBY_ROWS = 30
#: It is a problem if less than this share of the fixes have two anchors.
_MIN_SHARED = 0.1
#: Slight turns are a problem if fitting them leaves less than this share of the error.
_TURNED_ERROR = 0.8
#: The share of fixes that get a position is judged on this many.
_LOCATED_FIXES = 300


def check_recordings(site: Site, paths: list[Path]) -> Iterator[Verdict]:
    """Read recordings, and check what they hold."""
    rows, sample, share = np.zeros(len(site.anchors), int), [], 1.0
    rng = np.random.default_rng(0)  # The sample is random, since a stride would miss tags that take turns.
    for path in paths:
        try:
            for joined in read_joined(site, path, calibrated=False):
                rows += np.bincount(joined.reports.anchor, minlength=len(rows))
                sample.append(joined[rng.random(len(joined)) < share])
                if sum(len(part.fix) for part in sample) > MAX_ROWS:
                    sample, share = [part[rng.random(len(part)) < 0.5] for part in sample], share / 2
        except InputError as error:
            yield Verdict(
                "recording", str(error), "mend the site file or the recording; `crossfix import` converts logs."
            )
            return
    joined, levels = Joined.concat(sample), Reports.build(site, 0)
    if joined.reports.is_level.any():
        rows, levels = _as_reported(site, paths)
    for anchor, name in enumerate(site.anchor_ids):
        if rows[anchor]:
            yield Verdict(f"anchor {name}", f"{rows[anchor]} rows")
        elif site.building.barriers and not has_neighbour(site, anchor, rows >= _HEARD_NEARBY_ROWS):
            yield Verdict(f"anchor {name}", "no rows, but no tag came near its neighbours either")
        else:
            advice = "check that it was running when the recording was made, and that a tag came near it."
            yield Verdict(f"anchor {name}", "silent: no rows", advice)
    yield from check_counters(sum((stray_counters(site, path) for path in paths), Counter()))
    yield from check_reports(site, joined, levels)


def _as_reported(site: Site, paths: list[Path]) -> tuple[np.ndarray, Reports]:
    """Count each anchor's rows (anchor,), and return the first that hold only a level. Fixes repeat those."""
    rows, levels = np.zeros(len(site.anchors), int), list[Reports]()
    for reports in (reports for path in paths for reports in read_reports(site, path)):
        rows += np.bincount(reports.anchor, minlength=len(rows))
        levels += [reports[reports.is_level]] if sum(map(len, levels)) < MAX_ROWS else []
    return rows, Reports.concat(levels)


def check_reports(site: Site, joined: Joined, levels: Reports) -> Iterator[Verdict]:
    """Check uncalibrated fixes: that they join, that they fit the site file, and that they give positions.

    `levels` are the rows with only a level, before they were joined.
    """
    if any(wrong_units(site)):
        return  # The check of the site file names it, and nothing can be judged until it is mended.
    causes, reports = list[Verdict](), joined.reports
    measures_more = np.bincount(reports.anchor, ~reports.is_level, len(site.anchors)) > 0
    of_gateways = ~measures_more[reports.anchor]
    if len(others := joined.where(~of_gateways) if of_gateways.any() else joined):
        causes += _check_joining(site, joined[np.bincount(joined.fix, ~of_gateways) > 0])
        causes += map(Verdict.of, boards_facing_away(site, others.reports))
        causes += _check_agreement(site, others)
    if of_gateways.any():
        causes += check_levels(site, levels[~measures_more[levels.anchor]], joined.where(of_gateways))
    yield from causes
    sample = calibrated(site, joined[some_of(len(joined), _LOCATED_FIXES)])
    answered = open_engine(site, name="likelihood").locate(sample).answered
    summary = f"{answered.mean():.0%} of the fixes get a position"
    if answered.mean() >= FEW_ANSWERED:
        yield Verdict("answers", summary)
    elif not any(verdict.advice for verdict in causes):
        reasons = "; ".join(why_unanswered(site, sample[~answered]))
        yield Verdict("answers", f"only {summary}. Of the rest: {reasons}", "check the anchors' poses and coverage.")


def _check_joining(site: Site, joined: Joined) -> Iterator[Verdict]:
    heard = joined.heard(len(site.anchors))
    shared, reporting = heard.sum(axis=1) > 1, heard.sum(axis=0) > 0
    summary = f"{shared.sum()} of {len(joined)} fixes have two or more anchors"
    # Behind walls, each anchor may have a room to itself.
    neighbourly = (has_neighbour(site, anchor, reporting) for anchor in np.flatnonzero(reporting).tolist())
    if shared.mean() < _MIN_SHARED and len(site.anchors) > 1 and (not site.building.barriers or any(neighbourly)):
        advice = (
            "put a tag in range of several anchors. They must give it one id, and their times must agree to within a "
            "second, or to within [joining] window_s if that is set."
        )
        yield Verdict("joining", summary, advice)
    else:
        yield Verdict("joining", summary)
        yield from map(Verdict.of, lone_anchors(site, joined))


def _check_agreement(site: Site, joined: Joined) -> list[Verdict]:
    try:
        diagnosis = diagnose(site, joined)
    except InputError as error:
        return [Verdict("units", str(error), "correct the recording; `crossfix import` converts logs.")]
    if findings := diagnosis.shared + diagnosis.findings + diagnosis.left_out:
        return [*map(Verdict.of, findings)]
    directed = joined.reports.has_iq.any() or np.isfinite(joined.reports.azimuth_deg).any()
    if directed and (errors_m := gain_from_turns(diagnosis.traffic)) and errors_m[1] < _TURNED_ERROR * errors_m[0]:
        finding = (
            "anchors are turned by a few degrees: the mean error is {:.2f} m, and {:.2f} m with their turns fitted"
        )
        return [Verdict("bearings", finding.format(*errors_m), CALIBRATE)]
    return [
        Verdict("bearings", "no anchor disagrees with the rest (this shows only if tags were in three or more places)")
    ]
