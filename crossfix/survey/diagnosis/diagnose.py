"""The whole diagnosis of recorded fixes, each step on what the steps before have mended or left out."""

from dataclasses import dataclass, field, replace

import numpy as np

from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import apply_calibration
from crossfix.shared.site import Site
from crossfix.survey.diagnosis.anchors import diagnose_anchors
from crossfix.survey.diagnosis.findings import Finding, mended
from crossfix.survey.diagnosis.patterns import wrong_patterns
from crossfix.survey.diagnosis.reach import ranges_in_wrong_units
from crossfix.survey.diagnosis.shared_errors import shared_range_error
from crossfix.survey.diagnosis.tags import odd_tags
from crossfix.survey.diagnosis.traffic import Traffic
from crossfix.survey.diagnosis.truth import mistyped_points, without_points


@dataclass(frozen=True)
class Diagnosis:
    """What is wrong, and what of the fixes can still be trusted."""

    findings: list[Finding]
    #: The findings whose fixes are not in `traffic`: odd tags and mistyped points.
    left_out: list[Finding]
    #: The mended site, and the sound fixes: those with ground truth, if enough have it.
    traffic: Traffic
    #: An error of all anchors' ranges, if there is one. Calibration fits it anyway, so it is not mended here.
    shared: list[Finding] = field(default_factory=list)


def diagnose(site: Site, joined: Joined) -> Diagnosis:
    """Check uncalibrated fixes against a site. Raises InputError if their lengths cannot be in metres."""
    if (message := ranges_in_wrong_units(site, joined.reports)) is not None:
        raise InputError(message)
    traffic = Traffic.of(site, joined)
    patterns = wrong_patterns(site, apply_calibration(site, joined.reports))
    shared, corrected = shared_range_error(traffic)
    on_anchors = diagnose_anchors(replace(traffic, site=corrected).without(list(patterns)))
    traffic, left_out = replace(traffic, site=mended(corrected, on_anchors)), []
    if not patterns:
        tags = odd_tags(traffic)
        traffic = replace(traffic, joined=traffic.joined[~np.isin(traffic.joined.tag, list(tags))])
        points = mistyped_points(traffic)
        traffic = without_points(traffic, points)
        left_out = [*tags.values(), *(point.finding for point in points)]
    if left_out and on_anchors:
        # What was left out may be what made an anchor look wrong.
        on_anchors = diagnose_anchors(replace(traffic, site=corrected))
    traffic = replace(traffic, site=mended(site, on_anchors))
    return Diagnosis([*patterns.values(), *on_anchors], left_out, traffic, shared)
