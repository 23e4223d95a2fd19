"""Fitting the bias and the scale that all ranges share, together with the tags' positions (a bundle adjustment)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import splu

from crossfix.radio.ranges import RANGE
from crossfix.survey.learning.guess import Sample

#: The scales of the Cauchy priors of the bias, in metres, and of the scale. Most radios are nearly right, and some are
#: far off.
USUAL = np.array([0.25, 0.01])
#: Each anchor has an error of position (xyz) and a bias of its own, of about these sizes. They are not kept, but they
#: limit what the anchors can show of the errors that they share.
OWN_M = np.array([0.08, 0.08, 0.08, 0.1])
#: A wrong bias has shifted the tracks too, so here they hold the tags (xyz) much more loosely.
_TRACK_SAY = np.array([0.03, 0.03, 1])


class Step(NamedTuple):
    """The outcome of one step."""

    sample: Sample
    #: The logarithm of the prior before the step, up to a constant.
    log_prior: float
    #: How far the uncertainty that is left shifts a typical position, along each axis.
    shift_m: float
    #: The share of what is known of the positions that comes from ranges.
    range_say: float


def improve_ranges(sample: Sample) -> Step:
    """Take one Gauss-Newton step. The unknowns are the two shared ones, then the tags', and then the anchors'."""
    site, learned, fixes = sample.site, sample.learned, len(sample.weight)
    anchors, points = np.unique(sample.readings.anchor), sample.points(sample.position_m[:, None])
    first_own = 2 + 3 * fixes
    entries, columns, residuals = [], [], []
    for mixture in sample.mixtures:
        at, fix, anchor = mixture.linearised(points, sample.spread_m2), mixture.links.fix, mixture.links.anchor
        root = np.sqrt(sample.weight[fix] * at.weight)[:, None]
        by_bias = np.array([[each is RANGE] for each in mixture.values]) / learned.error_model.range_m
        by_bias = np.broadcast_to(by_bias, (len(fix), *by_bias.shape))
        distance_m = np.linalg.norm(sample.position_m[fix] - site.positions_m[anchor], axis=1)[:, None, None]
        jacobian = np.dstack([by_bias, by_bias * distance_m, at.jacobian, -at.jacobian, by_bias]) * root[..., None]
        own = first_own + 4 * anchors.searchsorted(anchor)[:, None] + np.arange(4)
        column = np.hstack([np.tile([0, 1], (len(fix), 1)), 2 + 3 * fix[:, None] + np.arange(3), own])
        entries.append(jacobian.reshape(-1, 9))
        columns.append(column.repeat(len(mixture.values), axis=0))
        residuals.append((at.residual * root).ravel())
    residual, unknowns = np.concatenate(residuals), first_own + 4 * len(anchors)
    places = np.arange(len(residual)).repeat(9), np.concatenate(columns, axis=None)
    matrix = coo_array((np.concatenate(entries, axis=None), places), shape=(len(residual), unknowns)).tocsr()

    shared = np.array([learned.range_bias_m, learned.range_scale - 1])
    tails, firmness = shared**2 + USUAL**2, sample.weight[:, None] * sample.firmness * _TRACK_SAY
    stiffness = np.concatenate([2 / tails, firmness, np.tile(OWN_M**-2, len(anchors))], None)
    wanted = np.concatenate([-shared, sample.usual_m - sample.position_m, np.zeros(4 * len(anchors))], None)
    solver = splu((matrix.T @ matrix + diags_array(stiffness)).tocsc(), permc_spec="MMD_AT_PLUS_A")
    step, covariance = solver.solve(matrix.T @ residual + stiffness * wanted), solver.solve(np.eye(unknowns, 2))

    bias_m, scale = np.clip(shared + step[:2], [-30, -0.3], [30, 0.3]).tolist()
    with_tags = covariance[2:first_own].reshape(fixes, 3, 2)
    by_shared = with_tags @ np.linalg.inv(covariance[:2])
    shift_m = np.sqrt(np.average(np.vecdot(by_shared, with_tags)[:, :2].mean(axis=1), weights=sample.weight))
    learned = replace(learned, range_bias_m=bias_m, range_scale=1 + scale)
    moved = replace(sample, learned=learned, position_m=sample.position_m + by_shared @ step[:2])
    rows = np.concatenate(entries)
    information = np.square(rows[:, 2:4]).sum(axis=1)
    range_say = information @ (rows[:, 0] != 0) / (information.sum() + 1e-30)
    return Step(moved, float(-np.log(tails).sum()), float(shift_m), float(range_say))
