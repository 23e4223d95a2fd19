"""What is kept of the learning when the site file changes, and over time."""

import orjson
import pytest

from crossfix.fusion_server.learning.knowledge import MAX_ESTIMATES, Knowledge
from crossfix.locating.seen import SeenReports
from crossfix.radio.learned import Correction, Learned
from crossfix.survey.edits import with_anchors
from crossfix.survey.learning.sample import Collector
from tests.sightings import measured, scattered, site_of

SITE = site_of([(0, 0, 2), (12, 0, 2), (12, 10, 2), (0, 10, 2)])
JOINED = measured(SITE, scattered(SITE, 5), range_m=0.1)
SAMPLE = Collector(SITE).sample_of(JOINED.truth_m, SeenReports(JOINED))
CORRECTIONS = dict.fromkeys(SITE.anchor_ids, Correction(shift_m=(0.05, 0.0, 0.0)))
LEARNED = Learned(
    SITE.error_model.model_copy(update={"range_m": 0.1}), 2.0, 1.05, 0.03, CORRECTIONS, CORRECTIONS, accuracy_m=0.2
)
KNOWN = Knowledge.blank(SITE).after_fit(LEARNED, SAMPLE, 1000.0)


def test_a_stored_form_holds_for_a_site_with_other_zones():
    restored = Knowledge.from_json(orjson.loads(orjson.dumps(KNOWN.to_json())), SAMPLE)
    zoned = SITE.changed(zones=[{"name": "west", "polygon_m": [[0, 0], [4, 0], [4, 6]]}])
    assert restored.under(zoned) is restored
    assert (restored.learned.corrections, restored.estimates) == (CORRECTIONS, ((1000.0, 0.2),))


def test_an_edited_anchor_loses_its_correction_and_its_samples():
    known = KNOWN.under(with_anchors(SITE, {1: {"position_m": [11, 0, 2]}}))
    assert [*known.learned.corrections] == [*known.learned.deviations] == ["a1", "a3", "a4"]
    assert (set(known.sample.sightings.anchor), known.learned.range_bias_m) == ({0, 2, 3}, 2.0)


def test_a_bias_that_the_user_gives_an_anchor_is_not_taken_off_twice():
    site = with_anchors(SITE, {1: {"range_bias_m": 2.1}})
    applied = KNOWN.under(site).learned.applied(site)
    assert [each.range_bias_m for each in applied.calibrations] == pytest.approx([2.0, 2.1, 2.0, 2.0])
    assert [each.range_scale for each in applied.calibrations] == pytest.approx([1.05, 1, 1.05, 1.05])


def test_corrections_that_were_written_in_are_not_made_twice():
    site = LEARNED.applied(SITE)
    known = KNOWN.under(site)
    assert known.learned.applied(site).revision == site.revision
    assert (known.sample, known.estimates) == (None, KNOWN.estimates)


def test_an_edited_error_model_takes_the_place_of_the_learned_one():
    learned = KNOWN.under(SITE.changed(error_model={"range_m": 0.7})).learned
    assert (learned.error_model.range_m, learned.corrections) == (0.7, CORRECTIONS)


def test_estimates_are_thinned_out_but_keep_their_first_and_last():
    known = KNOWN
    for time_s in range(1001, 3000):
        known = known.after_fit(LEARNED, SAMPLE, time_s)
    assert len(known.estimates) <= MAX_ESTIMATES
    assert (known.estimates[0].time_s, known.estimates[-1].time_s) == (1000, 2999)
