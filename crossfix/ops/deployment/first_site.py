"""A first site file, to be measured and corrected."""

import math
import re

import orjson

from crossfix.shared.errors import InputError, suggest
from crossfix.shared.site.arrays import BOARDS

#: Ceiling anchors locate well up to about this far apart.
SPACING_M = 5.0
#: The boards that send no IQ, and the line that says what they report.
NO_ARRAY = {
    "ublox": 'measures = ["azimuth", "elevation"]',
    "gateway": 'measures = ["level"]',
    "none": 'measures = ["range", "azimuth"]  # For the simulator: any of range, azimuth and elevation.',
}

HEAD = """\
# A Crossfix site. Lengths are metres: x and y lie along the floor, and z points up.
name = {name}
{model}
[area]
# Two opposite corners of the room.
min_m = [0, 0, 0]
max_m = [{width:g}, {depth:g}, {height:g}]
# The lowest and highest that tags are carried. The narrower this is, the better the positions.
tag_height_m = [{low:g}, {high:g}]

# The anchors below are a suggestion. For each one that you mount:
"""
AIMED_KEYS = """\
#   id           as the hardware names itself, such as "ble-pd-0A1B2C3D4E5F"
#   position_m   the centre of its antenna, measured to a few centimetres
#   pitch_deg    -90 faces the floor, and 0 the horizon
#   yaw_deg      its turn, anticlockwise from +x as seen from above; `crossfix calibrate` can find it
"""
GATEWAY_KEYS = """\
#   id           the name in its MQTT topic, such as ESPresense's room or a Minew's address
#   position_m   where it is, to within half a metre
# Gateways follow only known tags: list yours under [tags], or enrol them in the editor.
"""
MODEL = """\
# The model that ships with Crossfix. It takes IQ reports: if your anchors send angles, delete the next line.
model = "builtin"
"""
TAIL = """
# Zones raise an event when a tag enters or leaves.
# [[zones]]
# name = "entrance"
# polygon_m = [[0, 0], [2, 0], [2, 2], [0, 2]]

# Names to show in place of tags' ids.
# [tags]
# "ble-pd-00AA11BB22CC" = "Forklift 1"
"""


def first_site(name: str, room: str, board: str, anchors: int | None) -> str:
    """Return a commented site file for a room given as WIDTHxDEPTHxHEIGHT."""
    match = re.fullmatch(r"(\d++\.?\d*+)[x,](\d++\.?\d*+)(?:[x,](\d++\.?\d*+))?", room.lower().replace(" ", ""))
    width, depth, height = map(float, match.groups("3")) if match else (0, 0, 0)
    if not (1 <= width <= 300 and 1 <= depth <= 300 and 2 <= height <= 30):
        raise InputError(f"--room {room}: give metres as WIDTHxDEPTHxHEIGHT, such as 8x6x2.8, up to 300x300x30")
    known = {known.lower(): known for known in (*BOARDS, *NO_ARRAY)}
    if (key := board.lower().replace("u-blox", "ublox")) not in known:
        raise InputError(f"unknown board {board!r}; {suggest(board, known.values())}, of {', '.join(known.values())}")
    count = anchors or max(round(width / SPACING_M), 2) * max(round(depth / SPACING_M), 2)
    rows = min(max(round(math.sqrt(count * depth / width)), 2 if count > 2 else 1), count)
    quoted, model = orjson.dumps(name).decode(), "" if key in NO_ARRAY else MODEL
    text = HEAD.format(name=quoted, model=model, width=width, depth=depth, height=height, low=0.5, high=1.5)
    text += GATEWAY_KEYS if key == "gateway" else AIMED_KEYS
    for number in range(count):
        row, column = number % rows, number // rows
        columns = len(range(row, count, rows))
        x, y = width * (column + 0.5) / columns, depth * (row + 0.5) / rows
        text += f'\n[[anchors]]\nid = "anchor-{number + 1}"\nposition_m = [{x:.2f}, {y:.2f}, {height - 0.05:.2f}]\n'
        text += (
            "yaw_deg = 0\npitch_deg = -90\n" * (key != "gateway") + NO_ARRAY.get(key, f'array = "{known[key]}"') + "\n"
        )
    return text + TAIL
