"""The small site that the editor's tests start from."""

from typing import NamedTuple

SITE = """\
# The east wing.
name = "wing"

[area]
min_m = [0, 0, 0]
max_m = [12, 8, 3]
tag_height_m = [0.8, 1.2]

# Over the desk.
[[anchors]]
id = "a"
position_m = [3, 4, 2.5]  # measured twice
pitch_deg = -90
calibration = { range_bias_m = 0.2 }

[[anchors]]
id = "b"
position_m = [9, 4, 2.5]
pitch_deg = -90

[[walls]]
line_m = [[0, 0], [12, 0], [12, 8], [0, 8], [0, 0]]
material = "brick"

[[walls]]
line_m = [[6, 0], [6, 8]]
material = "glass"

[[zones]]
name = "<b>West</b>"
polygon_m = [[0, 0], [6, 0], [6, 8], [0, 8]]

[[alerts]]
name = "Someone is in"
when = "enters"
zone = "<b>West</b>"
"""


class Setup(NamedTuple):
    link: str
    site_file: object
