import numpy as np
import pytest

from crossfix.survey.diagnosis.anchors import diagnose_anchors
from crossfix.survey.edits import with_anchors
from tests.sightings import altered, measured, scattered, waves


@pytest.fixture(params=["truth", "no truth"])
def diagnose(request):
    return lambda site, joined: diagnose_anchors(
        site, joined if request.param == "truth" else altered(joined, truth_m=np.nan)
    )


def test_a_sound_site_is_silent(room, diagnose):
    assert diagnose(room, waves(room, scattered(room, 60), 0.4)) == []
    assert diagnose(room, measured(room, scattered(room, 60), azimuth_deg=8, blocked=0.2)) == []
    assert diagnose(room, waves(room, scattered(room, 2))[:0]) == []


@pytest.mark.parametrize(
    ("written", "kind", "words"),
    [
        ({"yaw_deg": 45}, "turned", "turned by 90 degrees counter-clockwise"),
        ({"yaw_deg": 165}, "turned", "turned by 30 degrees clockwise"),
        ({"roll_deg": 180}, "turned", "180 degrees about its boresight"),
        ({"pitch_deg": 30}, "turned", "tilted down by 60 degrees"),
        ({"mirrored": True}, "mirrored", "left and right are swapped"),
        ({"position_m": (3.8, 0.2, 2.6)}, "disagrees", "about 4.0 m from where"),
    ],
)
def test_a_mistake_is_named_and_mended(room, diagnose, written, kind, words):
    wrong = with_anchors(room, {1: written})
    [finding] = diagnose(wrong, waves(room, scattered(room, 50)))
    assert (finding.anchor_id, finding.kind) == ("a2", kind)
    assert words in finding.message
    assert with_anchors(wrong, {1: finding.mend}).geometry == room.geometry


def test_clockwise_azimuths_at_every_anchor(room, diagnose):
    joined = measured(room, scattered(room, 60), azimuth_deg=3, elevation_deg=3)
    findings = diagnose(room, altered(joined, azimuth_deg=-joined.reports.azimuth_deg))
    assert [finding.mend for finding in findings] == [{"mirrored": True}] * 4


def test_swapped_ids(room):
    joined = waves(room, scattered(room, 50))
    findings = diagnose_anchors(room, altered(joined, anchor=np.array([1, 0, 2, 3])[joined.reports.anchor]))
    assert [finding.mend["position_m"] for finding in findings] == room.positions_m[[1, 0]].tolist()


def test_wrong_ranges(room, diagnose):
    joined = measured(room, scattered(room, 60), range_m=0.1)
    [finding] = diagnose(room, altered(joined, range_m=joined.reports.range_m + 3 * (joined.reports.anchor == 2)))
    assert (finding.anchor_id, finding.kind, finding.mend) == ("a3", "disagrees", {})


def test_one_resting_tag_shows_the_anchor_but_not_the_cause(room, diagnose):
    [finding] = diagnose(with_anchors(room, {0: {"yaw_deg": 135}}), waves(room, [(3, 2, 1.2)] * 30))
    assert (finding.anchor_id, finding.kind, finding.mend) == ("a1", "disagrees", {})
