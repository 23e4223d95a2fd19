"""Telling two anchors apart by how strongly each hears the tags.

Anchors that hang above each other on two floors see a tag in much the same direction, so bearings cannot show which is
which. Their levels differ by the whole loss of the slab.
"""

import numpy as np

from crossfix.radio.propagation import effective_loss_db, path_loss_db
from crossfix.survey.diagnosis.traffic import MIN_FIXES, Traffic

#: A fix tells the two apart if the site file has one of them hear it this much better. Fading seldom undoes so much.
_TELLING_DB = 10.0
#: They are in their own places if this share of such fixes bears that out.
_CLEAR_SHARE = 0.75
#: Stands for the level at an anchor that heard nothing.
_SILENT_DBM = -200.0


def levels_rule_out_swap(traffic: Traffic, pair: list[int]) -> bool:
    """Whether, of two anchors, the one that should hear a tag far better nearly always does."""
    site, joined = traffic.site, traffic.sample(pair, least_anchors=3)
    if len(joined) < MIN_FIXES:
        return False
    reports, position_m = joined.reports, joined.truth_m
    if not traffic.has_truth:
        # The pair has no say in the positions that judge it, not even by its silence.
        others = ~np.isin(np.arange(len(site.anchors)), pair)
        rows, position_m = others[reports.anchor], np.full((len(joined), 3), np.nan)
        position_m[np.unique(joined.fix[rows])] = traffic.engine.locate(joined.where(rows), up=others).position_m
    level_dbm, loss_db = np.full((2, len(joined)), _SILENT_DBM), np.empty((2, len(joined)))
    for side, anchor in enumerate(pair):
        own, origin_m = reports.anchor == anchor, site.path_origins_m[anchor]
        np.maximum.at(level_dbm[side], joined.fix[own], np.nan_to_num(reports.rssi_dbm[own]))
        barriers_db = effective_loss_db(site.building.loss_db(origin_m, position_m))
        loss_db[side] = path_loss_db(np.square(position_m - origin_m).sum(axis=1), 0, barriers_db)
    expected_db, measured_db = loss_db[1] - loss_db[0], level_dbm[0] - level_dbm[1]
    borne_out = (expected_db * measured_db > 0)[np.abs(expected_db) > _TELLING_DB]
    return len(borne_out) >= MIN_FIXES and bool(borne_out.mean() >= _CLEAR_SHARE)
