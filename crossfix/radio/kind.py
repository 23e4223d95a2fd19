"""What every kind of measurement provides: the likelihood of each place, and what it would tell of one."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar, Self

import numpy as np

from crossfix.radio.cells import Cells
from crossfix.radio.links import Links
from crossfix.radio.propagation import past_barriers
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel

#: In `Evidence.disagreement`, an error counts as at most this square: beyond that it is just an outlier.
MOST_SQUARE = 5.0


class Evidence(ABC):
    """One kind of measurement in a batch of fixes."""

    links: Links

    @abstractmethod
    def log_likelihood(self, cells: Cells) -> np.ndarray:
        """Return (fix, cell): how well a tag somewhere in each cell explains it, up to a constant for each fix."""

    def repeated(self) -> Self:
        """Return it as a track should take it, which meets the errors of a place again with every packet."""
        return self

    def fit(self, points: Cells) -> np.ndarray:
        """Return (fix, cell) the log-likelihood without any part that rewards a place for missing a measurement."""
        return self.log_likelihood(points)

    def support(self, points: Cells) -> np.ndarray | float:
        """Count (fix, cell) the measured coordinates that agree with a tag at each point. A position needs two."""
        return 0.0

    def disagreement(self, points: Cells) -> tuple[np.ndarray | float, np.ndarray | float]:
        """Return (fix, cell) the sum of squared errors in units of their usual size, and the sum to expect."""
        return 0.0, 0.0

    def bearings(self) -> np.ndarray:
        """Return each link's own best direction (link, xyz) in the world, or NaN."""
        return np.full((len(self.links.fix), 3), np.nan)


class Kind(ABC):
    """Finds one kind of measurement among reports. It holds whatever depends on the site alone."""

    #: What an anchor must measure, at least one of, to give it.
    measures: ClassVar[tuple[str, ...]] = ()

    def __init__(self, site: Site) -> None:
        self.site = site

    def locating_rows(self, reports: Reports) -> np.ndarray:
        """Mark (row,) the rows in which it finds a direction or a distance."""
        return np.zeros(len(reports), bool)

    @abstractmethod
    def read(self, joined: Joined, model: ErrorModel, up: np.ndarray | None = None) -> list[Evidence]:
        """Return a batch's evidence. `up` (anchor,) marks the anchors that were listening; None means all."""

    def clear_chance(self, distance_m2: np.ndarray, loss_db: np.ndarray) -> np.ndarray:
        """Return the chance that a report from so far, through so much effective loss, is of the direct path."""
        return past_barriers(loss_db)

    def forecast(self, anchor: int, measures: Collection[str], local_m: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """Return the Jacobian (xyz, place) and the error of each number that an anchor would measure on a clear path.

        Together they give the Fisher information. Places (xyz, place) and Jacobians are in the anchor's frame.
        """
        return []
