import numpy as np
import pytest

from crossfix.shared.errors import InputError
from tests.importers.importing import saved

LOG = "time_s,tag,anchor,range_m\n" + "".join(f"{second},t,a1,2\n" for second in range(10))


@pytest.fixture
def floors_file(room, tmp_path):
    area = {"min_m": (0, 0, 0), "max_m": (8, 6, 7), "tag_height_m": (0.5, 1.5)}
    floors = [{"name": "0", "level_m": 0}, {"name": "Top", "level_m": 3.5}]
    return saved(room.changed(area=area, floors=floors), tmp_path)


def true_m(logs, site_file, truth):
    return logs(site_file, {"log.csv": LOG, "truth.csv": truth}, "--truth", "truth.csv").truth_m


@pytest.mark.parametrize(
    "truth",
    [
        "start_s,end_s,x,y\n0,1,1,1\n3,,3,1\n5,6,7,1\n8,8.5,2,1\n",
        "time_s,start_s,end_s,x,y\n,0,1,1,1\n,5,6,7,1\n,8,8.5,2,1\n3,,,3,1\n",
    ],
)
def test_stops_mix_with_waypoints(room_file, logs, truth):
    np.testing.assert_array_equal(true_m(logs, room_file, truth)[:, 0], [1, 1, 2, 3, 5, 7, 7, np.nan, 2, np.nan])


def test_rows_for_an_unknown_tag_are_reported(room_file, logs):
    x_m = true_m(logs, room_file, "tag,start_s,end_s,x,y\nT,0,1,1,1\ntt,2,3,5,5\ntt,4,5,5,5\n")[:, 0]
    assert np.nansum(x_m) == 2 and "left out 2 of its rows, for tags with no report: 'tt'" in logs.output


def test_a_floor_gives_the_height(floors_file, logs):
    height_m = true_m(logs, floors_file, "start_s,end_s,x,y,z,floor\n0,0,1,1,,0.0\n1,1,1,1,,top\n2,2,1,1,4.2,\n")[:3, 2]
    assert height_m.tolist() == [1, 4.5, 4.2]


def test_a_log_may_name_its_own_floor(floors_file, logs):
    joined = logs(floors_file, {"log.csv": "time_s,anchor,range_m,x,y,floor\n0,a1,2,1,1,Top\n"})
    assert joined.truth_m.tolist() == [[1, 1, 4.5]]


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ("start_s,end_s,x,y\n0,1,1,1\n", "line 2: the site has 2 floors, so .* a column z or a column floor"),
        ("start_s,end_s,x,y,floor\n0,1,1,1,Tpo\n", "no floor 'Tpo'; the nearest known one is 'Top'"),
        ("start_s,end_s,x,y,z,floor\n0,1,1,1,1.2,Top\n", "z = 1.2 is not on floor 'Top'"),
    ],
)
def test_a_floor_is_never_guessed(floors_file, logs, truth, words):
    with pytest.raises(InputError, match=words):
        true_m(logs, floors_file, truth)
