"""What a walk in the editor keeps, and what it makes of surveyed points."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.fusion_server.walking import recording as module
from crossfix.fusion_server.walking.outcome import outcome_of
from crossfix.fusion_server.walking.recording import WalkRecording
from crossfix.shared.errors import InputError
from crossfix.survey.edits import with_anchors
from tests.helpers import plane_waves


def heard_at(room, place_m, time_s, tag="t1"):
    reports = plane_waves(room, [place_m] * 3, tag=tag, first_sequence=10 * time_s)
    return replace(reports, time_s=reports.time_s + time_s, truth_m=np.full_like(reports.truth_m, np.nan))


def test_only_the_chosen_tag_is_kept_and_only_up_to_the_limit(room, monkeypatch):
    monkeypatch.setattr(module, "MAX_ROWS", 48)
    recording = WalkRecording(room, "t1")
    recording.hear(heard_at(room, (2, 2, 1.2), 0, tag="other"))
    with pytest.raises(InputError, match="no anchor has heard the tag 't1'"):
        recording.fixes(room)
    for time_s in range(3):
        recording.hear(heard_at(room, (2, 2, 1.2), time_s))
    assert recording.progress(3)["reports"] == {"a1": 12, "a2": 12, "a3": 12, "a4": 12}
    assert recording.progress(3)["is_full"]


def test_a_point_holds_from_when_the_tag_has_settled_until_the_wait_is_over(room):
    recording = WalkRecording(room, "t1")
    with pytest.raises(InputError, match="outside"):
        recording.stand((20, 2, 1.2), 10)
    recording.stand((2, 2, 1.2), 10)
    with pytest.raises(InputError, match="first stay"):
        recording.stand((3, 2, 1.2), 12)
    for time_s in (10, 11, 18, 19):
        recording.hear(heard_at(room, (2, 2, 1.2), time_s))
    assert np.isfinite(recording.fixes(room).truth_m[::3, 0]).tolist() == [False, True, True, False]
    assert recording.progress(12)["stand_s"] == 7
    recording.drop_point()
    assert np.isnan(recording.fixes(room).truth_m).all()


def test_reports_follow_their_anchor_when_the_site_changes(room):
    recording = WalkRecording(room, "t1")
    reports = heard_at(room, (2, 2, 1.2), 0)
    recording.hear(reports[reports.anchor != 2])
    assert set(recording.fixes(room.changed(anchors=room.anchors[1:])).reports.anchor) == {0, 2}


def test_a_survey_shows_the_error_before_and_after(room):
    recording = WalkRecording(room, "t1")
    for number, place_m in enumerate([(x_m, y_m, 1.2) for x_m in (1.5, 4, 6.5) for y_m in (1.5, 4.5)]):
        recording.stand(place_m, 20 * number)
        recording.hear(heard_at(room, place_m, 20 * number + 2))
    turned = with_anchors(room, {index: {"yaw_deg": anchor.yaw_deg + 6} for index, anchor in enumerate(room.anchors)})
    report = outcome_of(turned, recording.fixes(turned)).report
    assert (report["measure"], report["has_changes"]) == ("points", True)
    assert report["after"]["error_m"] < 0.05 < report["before"]["error_m"]
