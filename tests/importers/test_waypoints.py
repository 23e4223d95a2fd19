import numpy as np
import pytest

from crossfix.cli.options import scene_site_file
from crossfix.importers.waypoints import read_walks
from crossfix.joining.recordings import read_joined
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.site import load_site
from tests.helpers import run_crossfix

SITE = load_site(scene_site_file("hospital")).changed(model=None)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "path.csv").write_text(text, encoding="utf-8")
        return read_walks(SITE, tmp_path / "path.csv")

    return read


@pytest.mark.parametrize(
    ("text", "walk"),
    [
        ("x,y\n0,0\n3,4\n", [[0, 0, 0, 1], [5, 3, 4, 1]]),
        ("\ufeffX (cm);Y (cm);Floor\n50;0;first\n\n350;400;\n", [[0, 0.5, 0, 4.4], [5, 3.5, 4, 4.4]]),
        ("x,y,z\n0,0,5\n1,0,\n", [[0, 0, 0, 5], [1.166, 1, 0, 4.4]]),
        (
            "time,x,y\n09:00:10,0,0\n,1,0\n09:00:30,4,0\n,6,0\n",
            [[0, 0, 0, 1], [5, 1, 0, 1], [20, 4, 0, 1], [22, 6, 0, 1]],
        ),
        ("time,x,y\n,0,0\n7,2,0\n10,2,0\n", [[0, 0, 0, 1], [2, 2, 0, 1], [5, 2, 0, 1]]),
    ],
)
def test_missing_times_and_heights_are_filled_in(read, text, walk):
    assert read(text)["tag1"] == pytest.approx(np.array(walk), abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n", "no waypoints"),
        ("east,north\n1,2\n", "header with.* x and y"),
        ("1,2\n3,4\n", "header with.* x and y"),
        ("x,y\n1,2\n3,\n", "line 3: x and y must be numbers"),
        ("x,y\n1,2\n1e9,1\n", "line 3: it lies over 5000 m"),
        ("x,y,floor\n1,2,Frist\n", "line 2: unknown floor 'Frist'.*First"),
        ("time,x,y\n5,1,2\n4,1,3\n", "waypoint 2 of tag1 is before"),
        ("time,x,y\n0,1,2\n1e9,1,3\n", "over a week"),
    ],
)
def test_a_bad_path_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=rf"path\.csv.*{message}"):
        read(text)


def test_simulate_follows_a_path_out_of_the_door(tmp_path):
    (tmp_path / "path.csv").write_text("tag,time,x,y\ncart,0,2,6\ncart,2,-2,6\nbed,1,10,2\n")
    result = run_crossfix("simulate", "--scene", "hospital", "--path", "path.csv", "--out", "a.parquet", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    fixes = Joined.concat(list(read_joined(SITE, tmp_path / "a.parquet")))
    fixes = fixes.where(fixes.reports.has_iq)  # The gateways make fixes of their own.
    assert fixes.truth_m[fixes.tag == "cart", 0] == pytest.approx(np.linspace(2, -2, 11), abs=1e-4)
    assert fixes.truth_m[fixes.tag == "bed"] == pytest.approx(np.tile([10, 2, 1], (11, 1)))
