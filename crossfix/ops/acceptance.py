"""The page that a customer signs: each surveyed point, held against a stated limit."""

import base64
from collections.abc import Sequence
from datetime import datetime
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crossfix.locating.fixes import Fixes
from crossfix.locating.zone_map import ZoneMap
from crossfix.shared.files.stamps import digest
from crossfix.shared.site import Site
from crossfix.survey.points import points_or_stretches
from crossfix.survey.score import horizontal_error_m

#: A point passes if this share of its fixes is answered, within the limit, and on the right floor.
SHARE = 0.95

_STYLE = """
body { max-width: 52em; margin: 2em auto; padding: 0 1em; color: #1d2730; font: 14px/1.45 system-ui, sans-serif; }
h1 { font-size: 1.6em; } h2 { margin-top: 1.6em; font-size: 1.1em; break-after: avoid; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.3em 0.8em 0.3em 0; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top; }
th { color: #555; font-weight: 400; } tr, img, .signatures { break-inside: avoid; } img { max-width: 100%; }
.points { overflow-x: auto; } .points :is(th, td):nth-child(n + 4) { text-align: right; white-space: nowrap; }
.facts td { overflow-wrap: anywhere; } .facts th { width: 9em; }
.verdict { padding: 0.7em 1em; border: 2px solid; font-size: 1.15em; }
.passed { color: #217a4f; } .failed { color: #c23245; font-weight: 600; }
.signatures { display: flex; gap: 3em; margin-top: 2em; } .signatures div { flex: 1; }
.signatures p { margin-top: 3em; border-top: 1px solid; color: #555; }
"""


class PointScore(NamedTuple):
    """How one surveyed point, or one stretch of a walk, was answered."""

    place_m: np.ndarray  # (xyz,)
    fixes: int
    #: (answered fix,)
    errors_m: np.ndarray
    #: The number of fixes that are within the limit, and on the right floor if that is known.
    within: int

    @property
    def passed(self) -> bool:
        """Whether it meets the limit."""
        return self.within >= SHARE * self.fixes


def judge(site: Site, results: Sequence[tuple[Fixes, np.ndarray]], limit_m: float) -> list[PointScore]:
    """Group fixes by their ground truth (fix, xyz), in the order in which the points were first recorded."""
    position_m, truth_m = (np.concatenate(each) for each in zip(*((f.position_m, t) for f, t in results), strict=True))
    answered = np.concatenate([fixes.answered for fixes, _ in results])
    known = np.isfinite(truth_m[:, :2]).all(axis=1)
    position_m, truth_m, answered = position_m[known], truth_m[known], answered[known]
    # With no true height a point cannot be on a wrong floor, and it stays one point wherever it was placed.
    error_m, floor_at, has_height = (
        horizontal_error_m(position_m, truth_m),
        site.building.floor_at,
        np.isfinite(truth_m[:, 2]),
    )
    placed_m = np.where(np.isfinite(truth_m), truth_m, site.building.levels_m[0])
    within = (
        answered & (error_m <= limit_m) & (~has_height | (floor_at(np.nan_to_num(position_m)) == floor_at(placed_m)))
    )
    point = points_or_stretches(site, placed_m)[0]
    members = sorted(
        np.split(np.argsort(point, kind="stable"), np.cumsum(np.bincount(point))[:-1]), key=lambda own: own[0]
    )
    return [
        PointScore(truth_m[own].mean(axis=0), len(own), error_m[own[answered[own]]], int(within[own].sum()))
        for own in members
    ]


def verdict(points: Sequence[PointScore], limit_m: float) -> str:
    """Say the result in a sentence."""
    passed = sum(point.passed for point in points)
    word = "Passed" if passed == len(points) else "Not passed"
    return f"{word}: {passed:,} of {len(points):,} points have {SHARE:.0%} of their fixes within {limit_m:g} m."


def page(
    site: Site,
    points: Sequence[PointScore],
    limit_m: float,
    method: str,
    recordings: Sequence[Path],
    pictures: dict[str, bytes],
) -> bytes:
    """Return one self-contained HTML file, given how the positions were made, and PNG pictures by their captions."""
    errors_m, fixes = np.concatenate([point.errors_m for point in points]), sum(point.fixes for point in points)
    median_m, p95_m = np.percentile(errors_m, [50, 95])
    facts = {
        "Limit": f"A point passes if {SHARE:.0%} of its fixes lie within {limit_m:g} m of it, seen from above, "
        "and on its floor. A packet that was heard but got no position counts against it. A walk is judged in "
        "stretches of about a metre. A point at which no anchor heard the tag is not listed.",
        "All points": f"{len(errors_m) / fixes:.1%} of {fixes:,} fixes were answered. Of those, half were within "
        f"{median_m:.2f} m and 95% within {p95_m:.2f} m.",
        "Site": f"{site.name}, revision {site.revision}, with {len(site.anchors):,} anchors",
        "Positions": f"{method}, by Crossfix {version('crossfix')}",
        "Scored": f"{datetime.now(site.local_time):%Y-%m-%d %H:%M %Z}",
    }
    heads = ("Point", "Place", "x, y (m)", "Fixes", "Answered", "Median (m)", "95% (m)", "Within limit", "Result")
    lines = "".join(f"<p>{line}</p>" for line in ("Name", "Place and date", "Signature"))
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>Acceptance test: {escape(site.name)}</title><style>{_STYLE}</style>",
        f"<h1>Acceptance test: {escape(site.name)}</h1>",
        f'<p class="verdict {_class_of(all(point.passed for point in points))}">{verdict(points, limit_m)}</p>',
        _facts(facts),
        f'<h2>Each point</h2><div class="points"><table><thead><tr>{_cells("th", heads)}</tr></thead>',
        *_point_rows(site, points),
        "</table></div>",
        *(
            f'<h2>{caption}</h2><img alt="{caption}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
            for caption, png in pictures.items()
        ),
        "<h2>Recordings, with the start of their SHA-256</h2>",
        f"<p>{escape(', '.join(f'{path.name} ({digest(path)[:12]})' for path in recordings))}</p>",
        f'<div class="signatures"><div><h2>For the customer</h2>{lines}</div>',
        f"<div><h2>For the installer</h2>{lines}</div></div>",
    ]
    return "\n".join(parts).encode()


def _point_rows(site: Site, points: Sequence[PointScore]) -> list[str]:
    building, places_m, rows = site.building, np.array([point.place_m for point in points]), []
    has_floor = np.isfinite(places_m[:, 2]) | (len(building.floor_names) == 1)
    places_m = np.where(np.isfinite(places_m), places_m, building.levels_m[0])
    floors, zones = building.floor_at(places_m), ZoneMap(site).holding(places_m)
    for index, point in enumerate(points):
        place = filter(None, [*zones[index], building.floor_names[floors[index]]] if has_floor[index] else [])
        errors = (
            [f"{each_m:.2f}" for each_m in np.percentile(point.errors_m, [50, 95])] if len(point.errors_m) else "--"
        )
        counts = f"{point.fixes:,}", f"{len(point.errors_m) / point.fixes:.0%}"
        within = f"{1000 * point.within // point.fixes / 10:g}%"  # Rounded down, so that none fails with 95%.
        cells = _cells(
            "td", [str(index + 1), ", ".join(place), "{:.2f}, {:.2f}".format(*point.place_m), *counts, *errors, within]
        )
        rows.append(f'<tr>{cells}<td class="{_class_of(point.passed)}">{_class_of(point.passed)}</td></tr>')
    return rows


def _class_of(passed: bool) -> str:
    return "passed" if passed else "failed"


def _cells(element: str, texts: Sequence[str]) -> str:
    return "".join(f"<{element}>{escape(text)}</{element}>" for text in texts)


def _facts(facts: dict[str, str]) -> str:
    rows = "".join(f"<tr><th>{name}</th><td>{escape(text)}</td></tr>" for name, text in facts.items())
    return f'<table class="facts">{rows}</table>'
