import random
import tomllib

import pytest

from crossfix.files.edited_site import keep_files_in_reach
from crossfix.files.toml_rewrite import rewrite

TEXT = """\
# The lab.
name = "lab"  # in every topic

[area]
min_m = [0, 0, 0]
max_m = [8.0, 6.0, 2.8]  # measured

# ---- Anchors ----

# By the door.
[[anchors]]
id = "a"
position_m = [1.0, 1.0, 2.5]  # on a bracket

[anchors.calibration]
range_bias_m = 0.1  # fitted

# By the window.
[[anchors]]
id = "b"
position_m = [
  7, 1, 2.5,  # roughly
]

[tags]
t1 = '''
[not.a.header]
x'''

[[anchors]]
id = "c"
position_m = [4, 5, 2.5]

# Load-bearing.
[[walls]]
line_m = [[0, 0], [8, 0]]
material = "brick"
# The end.
"""
INLINE = """\
name = "lab"
area.min_m = [0, 0, 0]
area.max_m = [8, 6, 3]
anchors = [{id = "a", position_m = [1, 1, 2]}, {id = "b", position_m = [2, 2, 2]}]
tags = {t1 = "x"}
[arrays.one]
slot_us = 1
[[walls]]
line_m = [[0, 0], [8, 0]]
[arrays.two]
slot_us = 2"""


def rewritten(change, text=TEXT):
    values = tomllib.loads(text)
    change(values)
    result = rewrite(text, values)
    assert tomllib.loads(result) == values
    return result


def test_unchanged_values_leave_the_text_as_it_is():
    assert rewritten(lambda values: None) == TEXT


def test_a_moved_or_renamed_anchor_changes_one_value_and_keeps_its_comments():
    moved = rewritten(lambda values: values["anchors"][0].update(position_m=[2, 1, 2.5]))
    assert moved == TEXT.replace("[1.0, 1.0, 2.5]", "[2, 1, 2.5]")
    renamed = rewritten(lambda values: values["anchors"][1].update(id="window"))
    assert renamed == TEXT.replace('"b"', '"window"')
    both = rewritten(lambda values: values["anchors"][0].update(id="door", position_m=[2, 1, 2.5]))
    assert both == moved.replace('"a"', '"door"')


def test_a_removed_table_takes_only_its_own_comments():
    text = rewritten(lambda values: values["anchors"].pop(0))
    assert text == TEXT[: TEXT.index("# By the door")] + TEXT[TEXT.index("# By the window") :]


def test_a_new_entry_follows_the_last_of_its_kind():
    text = rewritten(lambda values: values["anchors"].append({"id": "d", "position_m": [1, 2, 3]}))
    assert text == TEXT.replace("# Load", '[[anchors]]\nid = "d"\nposition_m = [1, 2, 3]\n\n# Load')


def test_a_new_calibration_gets_a_header_above_the_next_tables_comment():
    text = rewritten(lambda values: values["anchors"][2].update(calibration={"mirrored": True}))
    assert text == TEXT.replace("# Load", "[anchors.calibration]\nmirrored = true\n\n# Load")


@pytest.mark.parametrize(("model", "moved"), [("builtin", "builtin"), ("tuned", "../tuned"), ("/opt/m", "/opt/m")])
def test_a_copy_in_another_folder_names_the_same_files(tmp_path, model, moved):
    def values(model, way):
        floors = [{"name": "g"}, {"plan": {"image": f"{way}plans/a.png"}}]
        return {"model": model, "floors": floors, "prior": {"file": f"{way}p.npz"}}

    keep_files_in_reach(copy := values(model, ""), tmp_path, tmp_path / "below")
    assert copy == values(moved, "../")


def test_a_wall_with_one_end_moved_keeps_its_comment():
    text = rewritten(lambda values: values["walls"][0].update(line_m=[[0, 0], [9, 0]]))
    assert text == TEXT.replace("[8, 0]]", "[9, 0]]")


@pytest.mark.parametrize("text", [TEXT, INLINE, ""])
def test_any_run_of_edits_gives_the_values_asked_for(text):
    rng = random.Random(0)
    edits = [
        lambda v: v.setdefault("anchors", []).insert(rng.randrange(3), {"id": f"n{rng.random()}", "yaw_deg": 1.5}),
        lambda v: v.get("anchors") and v["anchors"].pop(rng.randrange(len(v["anchors"]))),
        lambda v: rng.shuffle(v.get("anchors", [])),
        lambda v: v.get("anchors") and rng.choice(v["anchors"]).update(calibration={"mirrored": True}),
        lambda v: v.get("anchors") and rng.choice(v["anchors"]).update(pitch_deg=rng.random()),
        lambda v: v.get("anchors") and rng.choice(v["anchors"]).pop("calibration", None),
        lambda v: v.pop(rng.choice(["walls", "tags", "arrays", "model"]), None),
        lambda v: v.update(model="builtin"),
        lambda v: v.setdefault("tags", {}).update({'a "b".c': "# é\\"}),
        lambda v: v.setdefault("area", {}).update(max_m=[rng.random(), 1, 1]),
        lambda v: v.setdefault("arrays", {}).update(three={"slot_us": rng.randrange(9)}),
        lambda v: v.setdefault("floors", []).append({"name": "g", "plan": {"image": "a.png"}}),
    ]
    for _ in range(60):
        current = text
        for _ in range(4):
            current = rewritten(lambda values: [edit(values) for edit in rng.sample(edits, 2)], current)
