import pytest

from crossfix.survey.diagnosis.layout import diagnose_layout, facing_away
from crossfix.survey.edits import with_anchors
from tests.shapes import ELL_M, HALL, box_m
from tests.sightings import site_of
from tests.survey.faults import house

HOUSE = house()


def wall(*line_m):
    return {"walls": [*HOUSE.walls, {"floor": "up", "line_m": line_m, "material": "wood"}]}


def zone(*polygon_m):
    return {"zones": [{"name": "store", "polygon_m": polygon_m}]}


def moved(*position_m):
    return {"anchors": with_anchors(HOUSE, {0: {"position_m": position_m}}).anchors}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (zone((0, 0), (2, 2), (2, 0), (0, 2)), "zone store: its outline crosses itself"),
        (zone((100, 100), (300, 100), (300, 300)), "zone store: it lies far outside the area"),
        (wall((300, 0), (300, 500)), "wall #3: outside the area"),
        (wall((3, 2), (6, 2), (6, 7)), "walls #2, #3: drawn over each other"),
        ({"anchors": HOUSE.anchors[:6]}, "no anchor on floor 'up'"),
        (moved(1, 2, 3.2), "anchor 'a1' between two floors"),
        (moved(1, 2, 8.7), "anchor 'a1' above or below every floor"),
        (moved(5, 3, 2.7), "anchors 'a1', 'a2' are in the same place"),
        (moved(100, 200, 270), "anchor 'a1' is far outside the area: it looks like centimetres"),
        (moved(1000, 2000, 2700), "it looks like millimetres"),
    ],
)
def test_a_mistake_in_the_site_file_is_named(keys, words):
    [finding] = diagnose_layout(house(**keys))
    assert words in f"{finding.subject}: {finding.message}"


@pytest.mark.parametrize(
    "keys", [{}, zone((-1, -1), (2, 0), (2, 2)), wall((0, 5), (6, 5)), wall((-0.3, 0), (-0.3, 10)), moved(1, 2, 3)]
)
def test_what_is_no_mistake(keys):
    assert diagnose_layout(house(**keys)) == []


def test_a_whole_site_in_centimetres():
    site = site_of([(0, 0, 250), (500, 0, 250), (0, 400, 250)], max_m=(500, 400, 280), heights_m=(100, 100))
    [finding] = diagnose_layout(site)
    assert "look like centimetres" in finding.message


@pytest.mark.parametrize(
    ("pose", "towards"),
    [
        ({"pitch_deg": 90}, "the ceiling"),
        ({"pitch_deg": 0, "yaw_deg": 180, "position_m": (0.1, 5, 2)}, "out of the building"),
        ({"pitch_deg": 0, "yaw_deg": 180, "position_m": (3, 5, 2)}, None),
        ({"pitch_deg": 90, "position_m": (3, 5, 0.1)}, None),
    ],
)
def test_a_board_is_judged_by_the_tags_of_its_own_floor(pose, towards):
    found = [finding.message.split("facing ")[1] for finding in facing_away(with_anchors(HOUSE, {0: pose}), [0])]
    assert found == ([towards] if towards else [])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, None),
        ({"zones": [{"name": "yard", "floor": "ground", "polygon_m": box_m(21, 0, 30, 9)}]}, None),
        ({"anchors": with_anchors(HALL, {0: {"position_m": (10, 4, 3.4)}}).anchors}, None),
        ({"zones": [{"name": "air", "floor": "mezzanine", "polygon_m": box_m(9, 0, 12, 9)}]}, "has no slab there"),
        ({"stairs": [{"floor": "ground", "line_m": [[5, 15], [11, 15]]}]}, "where its floor has no slab"),
        (
            {"floors": [{"name": "ground", "level_m": 0, "outline_m": [ELL_M]}, {"name": "up", "level_m": 3.2}]}
            | {"stairs": []},
            "floor 'up' has no outline",
        ),
    ],
)
def test_a_hall_with_a_mezzanine(keys, words):
    assert [words in finding.message for finding in diagnose_layout(HALL.changed(**keys))] == [True] * bool(words)
