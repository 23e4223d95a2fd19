"""Every data set with both engines, fix by fix and tracked. Run it before and after any change to locating.

python -m benchmarks.scoreboard DATA [--cases CASES] [--part train] [--only NAME]

Choose settings on `--part train`. The default, `test`, is only for scoring.
"""

import logging
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import numpy as np
import typer

from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.shared.reports import Joined
from crossfix.shared.site import BUILTIN, load_site
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.calibration.site_file import write_site
from crossfix.survey.evaluation import located
from crossfix.survey.score import WRONG_M, WRONG_RADII, horizontal_error_m

#: A track is looked at this often, from this long after its tag's first packet.
LOOK_S, SETTLING_S = 0.5, 5.0
#: A look that finds no position this recent counts as the first error, and an unanswered single fix as the second.
RECENT_S, NO_TRACK_M, NO_FIX_M = 3.0, 10.0, 5.0


class Recording(NamedTuple):
    """A row of the scoreboard."""

    data: str
    test: str
    train: str = ""
    #: Whether its tags are followed over time. A survey with one packet from each point has no tracks.
    tracks: bool = True
    #: The recording beside it, if any, on which the site is calibrated first.
    survey: str = ""
    #: Whether that is done without its ground truth.
    blind: bool = False


RECORDINGS = (
    Recording("measured", "wifi-office/test1", "wifi-office/train1"),
    Recording("measured", "wifi-office/test2", "wifi-office/train2"),
    Recording("measured", "", "wifi-office/train3"),
    Recording("measured", "wifi-office/test1", "wifi-office/train2", survey="train1"),
    Recording("measured", "wifi-office/test2", "wifi-office/train3", survey="train1"),
    Recording("measured", "wifi-carpark/test", "wifi-carpark/train"),
    Recording("measured", "rssi-office/test", "rssi-office/train"),
    Recording("measured", "rssi-office/test", survey="train", blind=True),
    Recording("measured", "rssi-office/test", survey="train"),
    Recording("measured", "lab-uwb/test", "lab-uwb/train"),
    Recording("measured", "hall-uwb/test", "hall-uwb/train"),
    Recording("measured", "yard/run2/test", "yard/run1/train"),
    Recording("measured", "yard/run4/test", "yard/run3/train"),
    Recording("measured", "breakroom/test", "breakroom/train"),
    Recording("ray-traced", "office/high/test", "office/high/train", tracks=False),
    Recording("ray-traced", "office/walk"),
    Recording("ray-traced", "paper-room/test", "paper-room/train", tracks=False),
    Recording("ray-traced", "warehouse/test", "warehouse/train", tracks=False),
    Recording("ray-traced", "ward/test", "ward/train", tracks=False),
    Recording("ray-traced", "ward/walk"),
    Recording("ray-traced", "depot/test", "depot/train", tracks=False),
    Recording("ray-traced", "depot/walk"),
    Recording("simulated", "cabin/test"),
)


class Figures(NamedTuple):
    """How some positions compare with the truth. All but the mean are of those that were given."""

    mean_m: float
    in_radius: float
    confidently_wrong: float
    median_radius_m: float

    @classmethod
    def of(cls, error_m: np.ndarray, radius95_m: np.ndarray, missing_m: float) -> "Figures":
        """Sum up errors (position,), which are NaN where none was given."""
        mean_m, given = float(np.nan_to_num(error_m, nan=missing_m).mean()), np.isfinite(error_m)
        error_m, radius95_m = error_m[given], radius95_m[given]
        wrong = error_m > np.maximum(WRONG_M, WRONG_RADII * radius95_m)
        return cls(mean_m, float(np.mean(error_m <= radius95_m)), float(wrong.mean()), float(np.median(radius95_m)))

    def __str__(self) -> str:
        return f"{self.mean_m:.3f} | {self.in_radius:.1%} | {self.confidently_wrong:.1%} | {self.median_radius_m:.2f}"


def main(data: Path, cases: Path | None = None, part: Literal["test", "train"] = "test", only: str = "") -> None:
    """Print a Markdown table. `--cases` adds each `walk` file in that folder's folders, and `--only` is a pattern."""
    jobs = [(data / f"{name}.parquet", name, each) for each in RECORDINGS if (name := getattr(each, part))]
    walks = sorted(cases.glob("*/walk.*")) if cases else []
    jobs += [(path, path.parent.name, Recording("made up", "")) for path in walks]
    figures = "mean, m | In radius | Confidently wrong | Median radius, m"
    print(f"| Recording | Data | Engine | Fixes: {figures} | Tracks: {figures} | At packets, m | Lag, s | Left out |")
    print("|---" * 14 + "|")
    with ProcessPoolExecutor() as pool:
        for rows in pool.map(rows_of, *zip(*(job for job in jobs if re.search(only, job[1])), strict=True)):
            print(*rows, sep="", end="", flush=True)


def rows_of(path: Path, name: str, recording: Recording) -> list[str]:
    """Score one recording with the likelihood engine and, if it has IQ, with `builtin`."""
    site = load_site(site_file := site_file_of(path))
    data, tracks = recording.data, recording.tracks
    if recording.survey:
        surveyed = load_joined(site, [path.with_stem(recording.survey)], calibrated=False)
        blind = Joined(replace(surveyed.reports, truth_m=surveyed.reports.truth_m * np.nan), surveyed.fix)
        folder = TemporaryDirectory()  # It lasts as long as this call.
        out = Path(folder.name) / "site.toml"
        write_site(site_file, site, calibrate(site, blind if recording.blind else surveyed).fit, out)
        site, name = load_site(out), f"{name}, {'learned from traffic' if recording.blind else 'calibrated'}"
    joined, rows = load_joined(site, [path]), []
    if np.isnan(joined.truth_m).all():
        return []
    for model in [None, *[BUILTIN] * bool(joined.reports.has_iq.any())]:
        engine = open_engine(site, model)
        fixes, truth_m = next(located(engine, [joined]))
        row = f"| {name} | {data} | {model or engine.name} | {at_packets(fixes, truth_m)} |"
        if tracks:
            with LeftOut() as left_out:
                ((tracked, _),) = located(engine, [joined], track=True)
            each, lag = at_packets(tracked, truth_m), lag_s(fixes, tracked, truth_m)
            row += f" {as_met(tracked, truth_m) or each} | {each.mean_m:.3f} | {lag:.2f} | {left_out.count} |"
        rows.append(row.replace(" nan ", " ") + " |" * 7 * (not tracks) + "\n")
    return rows


def site_file_of(recording: Path) -> Path:
    """Return the `site.toml` in the nearest folder above a recording."""
    return next(file for folder in recording.parents if (file := folder / "site.toml").exists())


def at_packets(fixes: Fixes, truth_m: np.ndarray) -> Figures:
    """Score each packet's position against where it was sent from."""
    error_m = np.where(fixes.answered, horizontal_error_m(fixes.position_m, truth_m), np.nan)
    return Figures.of(error_m, fixes.radius95_m, NO_FIX_M)


def as_met(tracks: Fixes, truth_m: np.ndarray) -> Figures | None:
    """Score tracks as a user meets them: at every look, the latest position against where the tag is by then.

    None if no tag is heard for long enough to be looked at.
    """
    errors_m, radii_m = [], []
    for own in by_tag(tracks):
        time_s, given = tracks.time_s[own], own[tracks.answered[own]]
        look_s = np.arange(time_s[0] + SETTLING_S, time_s[-1], LOOK_S)
        # While no anchor hears a tag, a recording does not say where it is.
        look_s = look_s[look_s - time_s[time_s.searchsorted(look_s, "right") - 1] <= RECENT_S]
        then_m = np.column_stack([np.interp(look_s, time_s, axis_m) for axis_m in truth_m[own].T])
        count = tracks.time_s[given].searchsorted(look_s, "right")
        latest = np.append(given, own[0])[count - 1]
        recent = (count > 0) & (look_s - tracks.time_s[latest] <= RECENT_S)
        errors_m.append(np.where(recent, horizontal_error_m(tracks.position_m[latest], then_m), np.nan))
        radii_m.append(tracks.radius95_m[latest])
    error_m = np.concatenate(errors_m)
    return Figures.of(error_m, np.concatenate(radii_m), NO_TRACK_M) if len(error_m) else None


def lag_s(fixes: Fixes, tracks: Fixes, truth_m: np.ndarray) -> float:
    """Return how far tracks trail their fixes along the true velocity, as a time: the median over walking tags."""
    lags_s = []
    for own in by_tag(tracks):
        time_s, path_m = tracks.time_s[own], truth_m[own, :2]
        ahead_m, behind_m = ([np.interp(time_s + by_s, time_s, axis_m) for axis_m in path_m.T] for by_s in (0.5, -0.5))
        velocity_m_s = np.subtract(ahead_m, behind_m).T
        speed_m2_s2 = np.vecdot(velocity_m_s, velocity_m_s)
        walking = (speed_m2_s2 > 0.5**2) & fixes.answered[own] & tracks.answered[own]
        trail_m = (fixes.position_m - tracks.position_m)[own, :2]
        lags_s += (np.vecdot(trail_m, velocity_m_s)[walking] / speed_m2_s2[walking]).tolist()
    return float(np.median(lags_s)) if len(lags_s) >= 30 else np.nan


def by_tag(fixes: Fixes | Joined) -> list[np.ndarray]:
    """Return each tag's fixes, in order of time."""
    order = np.argsort(fixes.time_s, kind="stable")
    return [order[fixes.tag[order] == tag] for tag in dict.fromkeys(fixes.tag.tolist())]


class LeftOut(logging.Handler):
    """Counts the faults for which tracking says that it left anchors out."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        """See `logging.Handler`."""
        self.count += "left out" in record.getMessage()

    def __enter__(self) -> "LeftOut":
        logging.getLogger("crossfix").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("crossfix").removeHandler(self)


if __name__ == "__main__":
    typer.run(main)
