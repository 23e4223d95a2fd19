"""One Gauss-Newton step of a bundle adjustment: the tags' positions and the anchors' terms, in one sparse system.

A caller weighs the sightings anew before each step, which makes it iteratively reweighted least squares. With ground
truth, the tags' priors are simply firm.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, vstack
from scipy.sparse.linalg import splu

from crossfix.survey.adjustment.terms import TERMS, Prediction, Priors

#: With more free terms than this, the order in which they are eliminated is worth the search.
FEW_TERMS = 600


class Equations(NamedTuple):
    """`jacobian @ step = residual`, each row divided by its error."""

    jacobian: csr_array  # (row, unknown)
    residual: np.ndarray  # (row,)

    @staticmethod
    def of(
        columns: np.ndarray, jacobian: np.ndarray, residual: np.ndarray, root: np.ndarray, width: int
    ) -> "Equations":
        """Take some rows' unknowns and Jacobians (row, entry), their residuals (row,), and 1 over their errors."""
        starts = np.arange(len(residual) + 1) * columns.shape[1]
        matrix = csr_array(((root[:, None] * jacobian).ravel(), columns.flatten(), starts), (len(residual), width))
        matrix.eliminate_zeros()
        return Equations(matrix, root * residual)


class Adjustment:
    """The problem, linearised at a prediction. The unknowns are each tag's x, y and z, and then the free terms."""

    def __init__(
        self,
        at: Prediction,
        precision: np.ndarray,
        priors: Priors,
        tag_residual_m: np.ndarray,
        tag_firmness: np.ndarray,
    ) -> None:
        """`precision` (link, 5) is 1 over the variance of each measurement.

        The tags' priors lie `tag_residual_m` (fix, xyz) from them, with precisions of the same shape.
        """
        seen, self._free, self._tags = at.seen, priors.scale > 0, at.tags_m.size
        self.unknowns = self._tags + int(self._free.sum())
        #: In which to eliminate the unknowns. It takes longer to find than to use, so a caller may hand it on.
        self.order: np.ndarray | None = None
        #: The link and the column of `Sightings.values` (row,) of each measurement. These rows come first.
        self.link, part = np.nonzero(np.isfinite(seen.values))
        anchor, number = seen.anchor[self.link], self._tags + self._free.cumsum().reshape(-1, TERMS) - 1
        #: The unknown of each term, which is also the row of its prior after those of the measurements.
        self.term_unknowns = number
        by_term = at.by_term[self.link, part]
        own, shared = (by_term.any(axis=0) & free for free in (self._free[:-1].any(axis=0), self._free[-1]))
        columns = [3 * seen.fix[self.link, None] + np.arange(3), number[:, own][anchor]]
        columns.append(np.tile(number[-1, shared], (len(anchor), 1)))
        jacobian = [at.by_tag[self.link, part], by_term[:, own] * self._free[:, own][anchor], by_term[:, shared]]
        residual, root = at.residual[self.link, part], np.sqrt(precision[self.link, part])
        #: The measurements and then the priors. A caller may add its own, before it asks for anything else.
        self.equations = [Equations.of(np.hstack(columns), np.hstack(jacobian), residual, root, self.unknowns)]
        root = np.sqrt(np.concatenate([tag_firmness.ravel(), priors.firmness(at.terms)[self._free]]))
        residual = np.concatenate([tag_residual_m.ravel(), -at.terms[self._free]])
        self.equations.append(Equations(eye_array(self.unknowns, format="csr") @ diags_array(root), root * residual))

    @cached_property
    def _jacobian(self) -> csr_array:
        return vstack([part.jacobian for part in self.equations], "csr")

    @cached_property
    def residual(self) -> np.ndarray:
        """(row,): of all the equations."""
        return np.concatenate([part.residual for part in self.equations])

    @cached_property
    def _solver(self) -> Callable[[np.ndarray], np.ndarray]:
        """The normal equations are positive definite, so they need no pivoting, which would fill them."""
        normal, order = (self._jacobian.T @ self._jacobian).tocsc(), self.order
        factorised = partial(splu, diag_pivot_thresh=0, options={"SymmetricMode": True})
        if order is not None:
            factors, back = factorised(normal[order][:, order].tocsc(), "NATURAL"), order.argsort()
            return lambda right: factors.solve(right[order])[back]
        # Taken first, tags that no equation ties together are eliminated one by one (a Schur complement).
        as_they_come = len(self.equations) == 2 and self.unknowns - self._tags <= FEW_TERMS
        factors = factorised(normal, "NATURAL" if as_they_come else "MMD_AT_PLUS_A")
        self.order = factors.perm_c.argsort()
        return factors.solve

    def solve(self, residual: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the steps of the tags (fix, xyz) and of the table of terms, for its own residuals (row,) or others."""
        step = self._solver(self._jacobian.T @ (self.residual if residual is None else residual))
        terms = np.zeros(self._free.shape)
        terms[self._free] = step[self._tags :]
        return step[: self._tags].reshape(-1, 3), terms

    def draws(self, count: int) -> np.ndarray:
        """Draw (draw, anchor + 1, term) errors that the terms may still have."""
        random = np.random.default_rng(0)
        return np.array([self.solve(random.standard_normal(len(self.residual)))[1] for _ in range(count)])
