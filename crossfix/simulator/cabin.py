"""Passengers boarding an A320, and the ranges and angles that anchors measure of their tags."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from crossfix.shared.errors import InputError
from crossfix.shared.geometry import angles_deg, wrap_deg
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.simulator.miscalibration import undo_calibration

# The cabin, from the area's lowest corner: x runs aft.
CABIN_SIZE_M = (30.0, 3.5)
DOOR_X_M = 1.0
AISLE_Y_M = 1.75
AISLE_WIDTH_M = 0.5
ROW_X_M = 4.0 + 0.79 * np.arange(29)
#: Seats A to F.
SEAT_Y_M = AISLE_Y_M + np.array([-1.45, -0.97, -0.5, 0.5, 0.97, 1.45])
#: What stands across the cabin on both sides of the aisle: the forward partition, then each row's seat backs.
PANEL_X_M = np.array([3.2, *(ROW_X_M + 0.3)])
PANEL_TOP_M = np.array([2.4, *[1.3] * len(ROW_X_M)])
#: The chance that a ray keeps its line of sight through a panel, which for seats has gaps and thin foam.
PANEL_CLEAR = np.array([0.7, *[0.92] * len(ROW_X_M)])

PASSENGERS = 148
#: The aisle is a line of cells that hold one passenger each.
CELL_M = 0.4
WALKING_M_S = 0.8
MEAN_ARRIVAL_GAP_S = 3.7
#: The shape and scale of the Weibull time that stowing a bag takes.
STOWING_SHAPE, STOWING_SCALE_S = 1.7, 16.0
#: The aisle stays blocked this much longer for each neighbour who has to get up.
SHUFFLE_S = 9.0
SITTING_DOWN_S = 4.0

FAILURE_SHARE = 0.10
OUTLIER_SHARE = 0.05
RANGE_SIGMA_M = 0.3
AZIMUTH_SIGMA_DEG = 3.0
#: The mean and deviation of the logarithm of a blocked link's excess range in metres.
BLOCKED_EXCESS = (0.8, 1.07)


def line_of_sight_chance(start_m: np.ndarray, end_m: np.ndarray) -> np.ndarray:
    """Return the chance (ray,) that the panels leave rays clear. Both ends are (ray, xyz) in the cabin's frame."""
    span_m = end_m - start_m
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (PANEL_X_M - start_m[:, :1]) / span_m[:, :1]
        y_m, z_m = (start_m[:, [axis]] + share * span_m[:, [axis]] for axis in (1, 2))
    crossed = (share > 0) & (share < 1) & (np.abs(y_m - AISLE_Y_M) > AISLE_WIDTH_M / 2) & (z_m < PANEL_TOP_M)
    return np.exp(crossed @ np.log(PANEL_CLEAR))


class Boarding:
    """One boarding through the front door, in random order. Each passenger's tag is named after the seat."""

    def __init__(self, site: Site, seed: int) -> None:
        self.site = site
        self._corner_m = np.array(site.area.min_m)
        if np.any(np.subtract(site.area.max_m, site.area.min_m)[:2] < np.subtract(CABIN_SIZE_M, 1e-6)):
            raise InputError(
                f"site {site.name!r} is too small for the cabin: its area must be at least "
                f"{CABIN_SIZE_M[0]:g} m along x and {CABIN_SIZE_M[1]:g} m along y"
            )
        rng = np.random.default_rng(seed)
        row, seat = np.divmod(rng.permutation(len(ROW_X_M) * len(SEAT_Y_M))[:PASSENGERS], len(SEAT_Y_M))
        self._tags = np.array([f"seat-{r + 1:02}{'ABCDEF'[s]}" for r, s in zip(row, seat, strict=True)], object)
        self._paths = _walk(row, seat, rng)
        self._entry_s = np.array([path[0, 0] for path in self._paths])
        #: (tag, xyz): from where a passenger stands in the cabin's plan to their tag.
        self.carried_m = np.column_stack(
            [
                rng.normal(0, 0.04, (PASSENGERS, 2)) + self._corner_m[:2],
                rng.uniform(*site.area.tag_height_m, PASSENGERS),
            ]
        )
        #: Until the last passenger is seated.
        self.duration_s = float(max(path[0, -1] for path in self._paths))

    def positions(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the tags (tag,) that are aboard at a time since the start, and where they are (tag, xyz)."""
        aboard = int(np.searchsorted(self._entry_s, time_s, side="right"))
        positions_m = self.carried_m[:aboard].copy()
        for position_m, (times_s, x_m, y_m) in zip(positions_m, self._paths, strict=False):
            position_m[:2] += np.interp(time_s, times_s, x_m), np.interp(time_s, times_s, y_m)
        return self._tags[:aboard], positions_m

    def hear(
        self,
        tag: np.ndarray,
        sequence: ArrayLike,
        time_s: ArrayLike,
        positions_m: np.ndarray,
        rng: np.random.Generator,
        anchors: Sequence[int] | None = None,
    ) -> Reports:
        """Return what anchors (by index; all by default) measure of packets (packet,) sent from (packet, xyz).

        A failed measurement has no row. The others are clear, blocked or outliers, in range and angle alike.
        """
        listening = np.arange(len(self.site.anchors)) if anchors is None else np.array(anchors, int)
        packet, column = np.nonzero(rng.random((len(tag), len(listening))) >= FAILURE_SHARE)
        anchor, links, truth_m = listening[column], len(packet), positions_m[packet]
        anchor_m = self.site.positions_m[anchor]
        offset_m = np.einsum("rij,ri->rj", self.site.rotations[anchor], truth_m - anchor_m)
        distance_m = np.linalg.norm(offset_m, axis=1)

        outlier = rng.random(links) < OUTLIER_SHARE
        clear = ~outlier & (
            rng.random(links) < line_of_sight_chance(anchor_m - self._corner_m, truth_m - self._corner_m)
        )
        range_error_m = np.select(
            [clear, outlier],
            [rng.normal(0, RANGE_SIGMA_M, links), rng.uniform(-distance_m, distance_m)],
            rng.lognormal(*BLOCKED_EXCESS, links),
        )
        azimuth_error_deg = np.where(clear, rng.normal(0, AZIMUTH_SIGMA_DEG, links), rng.uniform(-180, 180, links))
        reports = Reports.build(
            self.site,
            links,
            tag=tag[packet],
            sequence=np.broadcast_to(sequence, len(tag))[packet],
            time_s=np.broadcast_to(time_s, len(tag))[packet],
            anchor=anchor,
            range_m=distance_m + range_error_m,
            azimuth_deg=wrap_deg(angles_deg(offset_m)[0] + azimuth_error_deg),
            truth_m=truth_m,
        )
        return undo_calibration(self.site, reports)


def _walk(rows: np.ndarray, seats: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return each passenger's way from door to seat as (time x y, waypoint). Nobody overtakes in the aisle."""
    step_s = CELL_M / WALKING_M_S
    cell_x_m = np.arange(DOOR_X_M, ROW_X_M[-1] + CELL_M, CELL_M)
    free_s = np.zeros(len(cell_x_m))
    taken = np.zeros((len(ROW_X_M), len(SEAT_Y_M)), bool)
    gaps_s = rng.exponential(MEAN_ARRIVAL_GAP_S, len(rows))
    paths = []
    for row, seat, arrival_s in zip(rows, seats, gaps_s.cumsum() - gaps_s[0], strict=True):
        cells = int(np.abs(cell_x_m - ROW_X_M[row]).argmin()) + 1
        unhindered_s = step_s * np.arange(cells)
        reach_s = unhindered_s + np.maximum.accumulate(np.maximum(free_s[:cells] - unhindered_s, arrival_s))
        neighbours = taken[row, seat + 1 : 3].sum() + taken[row, 3:seat].sum()
        stowed_s = reach_s[-1] + STOWING_SCALE_S * rng.weibull(STOWING_SHAPE) + SHUFFLE_S * neighbours
        leave_s = np.append(reach_s[1:] - step_s, stowed_s)
        free_s[:cells] = leave_s + 2 * step_s
        taken[row, seat] = True
        times_s = np.append(np.column_stack([reach_s, leave_s]), stowed_s + SITTING_DOWN_S)
        x_m = np.append(cell_x_m[:cells].repeat(2), ROW_X_M[row])
        paths.append(np.array([times_s, x_m, [*[AISLE_Y_M] * (2 * cells), SEAT_Y_M[seat]]]))
    return paths
