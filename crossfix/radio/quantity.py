"""A number that an anchor works out for itself and reports, such as a range or an angle."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from crossfix.radio.cells import Cells, Sightlines
from crossfix.shared.site.calibration import ErrorModel


class Quantity(ABC):
    """How one such number depends on the tag's place, and how it errs. It is in metres or radians.

    Places are (xyz, ...), in the anchor's frame.
    """

    #: Its name in an anchor's `measures`, its column in reports, and what turns that into metres or radians.
    name: ClassVar[str]
    column: ClassVar[str]
    to_si: ClassVar[float]
    #: The keys of `ErrorModel` that describe its errors.
    error_keys: ClassVar[tuple[str, ...]]
    #: A value that has nothing to do with the tag's place is as likely as one drawn evenly from this span.
    span: ClassVar[float]

    @abstractmethod
    def predicted(self, local_m: np.ndarray) -> np.ndarray:
        """Return (...) what a perfect anchor would report."""

    @abstractmethod
    def jacobian(self, local_m: np.ndarray) -> np.ndarray:
        """Return (xyz, ...) how the prediction changes as the tag moves."""

    @abstractmethod
    def scale(self, model: ErrorModel, *, ranged: bool) -> float:
        """Return the scale of its error on a clear path. `ranged` says whether the anchor measures range too."""

    @abstractmethod
    def squared_error(self, value: np.ndarray, lines: Sightlines) -> np.ndarray:
        """Return (link, cell) for reported values (link, 1)."""

    @abstractmethod
    def blur(self, cells: Cells, lines: Sightlines) -> np.ndarray:
        """Return (link, cell) the variance of the prediction over each cell."""

    def residual(self, value: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return what was reported less what was predicted."""
        return value - predicted

    def blocked_density(
        self, value: np.ndarray, cells: Cells, lines: Sightlines, model: ErrorModel
    ) -> np.ndarray | float:
        """Return (link, cell) the density of a value that came by a detour, against that of one drawn at random."""
        return 1.0
