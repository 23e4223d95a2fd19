"""A generated hospital of any number of floors, and the files that its users would bring.

Each floor has 24 anchors, 100 walls, 100 zones, 10 alert rules and 1,000 named tags.
"""

import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import ezdxf
import numpy as np
import tomlkit

from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.tags.records import event_at
from crossfix.shared.site import Site

#: A floor is two corridors, each with a row of twelve rooms on either side.
WIDTH_M, DEPTH_M, STOREY_M, ROOM_M = 48, 24, 3.4, 4
#: For each row of rooms, the y of its back wall and of the wall with its doors.
ROWS_M = ((0, 5), (12, 7), (12, 17), (24, 19))
CORRIDORS_M = ((5, 7), (17, 19))
TAGS_PER_FLOOR = 1000
KINDS = ("pump", "bed", "chair", "monitor")
RULES = ({"when": "enters"}, {"when": "stays", "for_s": 3600}, {"when": "too_many", "limit": 25}, {"when": "leaves"})
#: The history has this many positions of each tag, a minute apart. A tag changes its room at every tenth.
POSITIONS_PER_TAG = 30


def site_values(floors: int) -> dict[str, Any]:
    """Return the keys of the site file."""
    names = [f"F{number}" for number in range(floors)]
    zones = [zone for name in names for zone in _zones(name)]
    places_m = list(product(range(4, WIDTH_M, 8), (3, 9, 15, 21)))
    return {
        "name": "large",
        "model": "builtin",
        "area": {"min_m": [0, 0, 0], "max_m": [WIDTH_M, DEPTH_M, floors * STOREY_M], "tag_height_m": [0.8, 1.2]},
        "tracking": {"gone_s": 3600},
        "floors": [{"name": name, "level_m": round(n * STOREY_M, 2)} for n, name in enumerate(names)],
        "anchors": [
            {
                "id": f"{name}-{number}",
                "position_m": [x_m + 1.5, y_m, round(n * STOREY_M + 3, 2)],
                "pitch_deg": -90,
                "array": "BRD4191A",
            }
            for n, name in enumerate(names)
            for number, (x_m, y_m) in enumerate(places_m)
        ],
        "walls": [{"floor": name, "line_m": line, "material": "plasterboard"} for name in names for line in _walls_m()],
        "stairs": [{"floor": name, "line_m": [[47, 6], [47, 6]]} for name in names[:-1]],
        "zones": zones,
        "alerts": [
            {"name": f"rule {n}", "zone": zone["name"], **RULES[n % len(RULES)]} for n, zone in enumerate(zones[::10])
        ],
        "tags": {f"tag{n}": f"Thing {n}" for n in range(1, floors * TAGS_PER_FLOOR + 1)},
    }


def write_site(path: Path, values: dict[str, Any]) -> Path:
    """Write a site file. tomlkit would take a minute to build the table of tags."""
    tags = "".join(f'{tag} = "{name}"\n' for tag, name in values["tags"].items())
    path.write_text(f"{tomlkit.dumps({key: values[key] for key in values if key != 'tags'})}\n[tags]\n{tags}")
    return path


def _walls_m() -> Iterator[list[list[float]]]:
    yield [[0, 0], [WIDTH_M, 0], [WIDTH_M, DEPTH_M]]
    yield [[WIDTH_M, DEPTH_M], [0, DEPTH_M], [0, 0]]
    yield [[0, 12], [22, 12]]
    yield [[23, 12], [WIDTH_M, 12]]
    for (back_m, front_m), x_m in product(ROWS_M, range(0, WIDTH_M, ROOM_M)):
        yield [[x_m, front_m], [x_m + 2, front_m]]
        beyond_door_m = [[x_m + 3, front_m], [x_m + ROOM_M, front_m]]
        yield beyond_door_m + ([[x_m + ROOM_M, back_m]] if x_m + ROOM_M < WIDTH_M else [])


def _zones(floor: str) -> Iterator[dict[str, Any]]:
    boxes_m = [(x_m, *ys_m, 24) for ys_m, x_m in product(CORRIDORS_M, (0, 24))]
    for (back_m, front_m), x_m in product(ROWS_M, range(0, WIDTH_M, ROOM_M)):
        boxes_m += [(x_m, back_m, front_m, ROOM_M), (x_m, back_m, (back_m + front_m) / 2, 2)]  # A room, and its bed.
    for number, (x_m, y0_m, y1_m, width_m) in enumerate(boxes_m):
        polygon_m = [[x_m, y0_m], [x_m + width_m, y0_m], [x_m + width_m, y1_m], [x_m, y1_m]]
        yield {"name": f"{floor}.{number}", "floor": floor, "polygon_m": polygon_m}


def write_drawing(path: Path, floors: int) -> Path:
    """Write a DXF file with all floors side by side, and each wall as two lines."""
    document = ezdxf.new(units=6)  # Metres.
    for floor, line_m, aside_m in product(range(floors), _walls_m(), (-0.06, 0.06)):
        corners_m = np.add(line_m, [floor * (WIDTH_M + 5) + aside_m, aside_m]).tolist()
        document.modelspace().add_lwpolyline(corners_m, dxfattribs={"layer": "A-WALL"})
    document.saveas(path)
    return path


def asset_sheet(site: Site) -> bytes:
    """Return a spreadsheet that gives each tag a kind and two labels."""
    rows = (f"{tag},{KINDS[n % 4]},{'free' if n % 3 else 'in use'},ward {n % 40}\n" for n, tag in enumerate(site.tags))
    return "".join(["tag,kind,state,owner\n", *rows]).encode()


def write_history(path: Path, site: Site) -> Path:
    """Write a history that ends now, so that a server which opens it has every tag on its map."""
    store, rng, start_s = Store(str(path)), np.random.default_rng(0), time.time() - 60 * POSITIONS_PER_TAG
    for minute in range(POSITIONS_PER_TAG):
        if moves := minute % 10 == 0:
            zones = [site.zones[n] for n in rng.integers(len(site.zones), size=len(site.tags))]
        samples: list[Any] = []
        for tag, zone in zip(site.tags, zones, strict=True):
            (x_m, y_m), z_m = zone.polygon_m[0], int(zone.floor[1:]) * STOREY_M + 1
            place = {"x_m": x_m + 1, "y_m": y_m, "z_m": z_m, "zones": (zone.name,), "floor": zone.floor, "inside": True}
            packet = {"tag": tag, "sequence": minute, "time_s": start_s + 60 * minute, "anchors": 6}
            samples.append({**packet, **place, "radius95_m": 0.4})
        moved = samples if moves else []
        events = [event_at(each, "enter", each["zones"][0], each["time_s"]) for each in moved]
        store.write(
            Changes(samples=samples, moved=moved, events=events, presence={each["tag"]: True for each in moved})
        )
    store.database.close()
    return path
