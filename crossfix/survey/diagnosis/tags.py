"""Finding a tag whose reports fit the site much worse than the other tags' do."""

import numpy as np

from crossfix.shared.columns import factorize
from crossfix.shared.reports.correction import calibrated
from crossfix.survey.diagnosis.agreement import agreeing
from crossfix.survey.diagnosis.findings import Finding, listed
from crossfix.survey.diagnosis.traffic import Traffic
from crossfix.survey.folds import thinned
from crossfix.survey.points import squares
from crossfix.survey.sightings import likely_clear, seen_from, sightings_of

#: The tags are judged on a sample of about this many rows.
_MAX_ROWS = 20_000
#: A tag is judged once it has been in this many squares of this side. In fewer, an echo could be to blame.
_MIN_SQUARES, _SQUARE_M = 5, 1.0
#: An odd tag's agreement falls short of the other tags' by this share of theirs, and by this many standard errors.
_SHORTFALL, _STANDARD_ERRORS = 0.2, 4.5
#: An anchor is named if its agreement falls short by this share.
_ANCHOR_SHORTFALL = 0.3


def odd_tags(traffic: Traffic) -> dict[str, Finding]:
    """Name, by id, the tags whose sightings agree much less than other tags' do at the same anchors."""
    site, (tags, tag) = traffic.site, factorize(traffic.joined.tag)
    if len(tags) < 2:
        return {}
    picked = thinned(traffic.joined, tag, _MAX_ROWS)
    joined, tag = calibrated(site, traffic.joined[picked]), tag[picked]
    position_m = joined.truth_m if traffic.has_truth else traffic.engine.locate(joined).position_m
    sightings = sightings_of(site, joined)
    sightings = sightings[likely_clear(site, sightings.anchor, position_m[sightings.fix])]
    sightings = sightings[np.isfinite(position_m[sightings.fix, 0])]
    anchor, tag, position_m = sightings.anchor, tag[sightings.fix], position_m[sightings.fix]
    agrees = agreeing(sightings, seen_from(site, anchor, position_m))
    square = squares(site, position_m, _SQUARE_M)
    counts, sums = np.bincount(anchor), np.bincount(anchor, agrees)

    findings = {}
    for index in np.flatnonzero(np.bincount(tag) >= _MIN_SQUARES).tolist():
        own = tag == index
        others = counts - np.bincount(anchor[own], minlength=len(counts))
        usual = (sums - np.bincount(anchor[own], agrees[own], len(counts))) / np.maximum(others, 1)
        own &= others[anchor] >= _MIN_SQUARES
        visited, visit = np.unique(square[own], return_inverse=True)
        if len(visited) < _MIN_SQUARES:
            continue
        # Sightings from one square share their echoes, so the squares are the independent samples.
        shortfall = np.bincount(visit, (usual[anchor] - agrees)[own]) / np.bincount(visit)
        # A few squares can be alike by luck, so they are given at least the scatter of independent sightings.
        scatter = max(shortfall.std(ddof=1), agrees[~own].std() / np.sqrt(len(np.unique(anchor[own]))))
        expected = usual[anchor[own]].mean()
        if shortfall.mean() > max(_SHORTFALL * expected, _STANDARD_ERRORS * scatter / np.sqrt(len(visited))):
            worst = [
                site.anchor_ids[each]
                for each in np.unique(anchor[own])
                if agrees[own & (anchor == each)].mean() < (1 - _ANCHOR_SHORTFALL) * usual[each]
            ]
            findings[tags[index]] = _finding(tags[index], agrees[own].mean(), expected, worst)
    return findings


def _finding(tag: str, agreement: float, usual: float, anchor_ids: list[str]) -> Finding:
    where = f", worst at {listed('anchor', anchor_ids)}" if anchor_ids else ""
    return Finding(
        "tags",
        f"about {agreement:.0%} of the reports of tag {tag!r} fit its position, against {usual:.0%} for others{where}",
        "check that no other tag has its id, how it is mounted and how high, and its ground truth if it has any.",
    )
