"""The demo's hospital, and its main building alone, which has only arrays."""

from crossfix.cli.options import scene_site_file
from crossfix.shared.site import load_site

WITH_WING = load_site(scene_site_file("hospital"))
_EAST_M = 22
MAIN_BUILDING = WITH_WING.changed(
    model=None,
    area=WITH_WING.area.model_dump() | {"max_m": [_EAST_M, 12, 6.5]},
    anchors=[anchor for anchor in WITH_WING.anchors if anchor.array],
    zones=[zone for zone in WITH_WING.zones if max(zone.polygon_m)[0] <= _EAST_M],
    walls=[
        *(wall for wall in WITH_WING.walls if max(wall.line_m)[0] <= _EAST_M),
        {"floor": "Ground", "material": "brick", "line_m": [[_EAST_M, 5.1], [_EAST_M, 6.9]]},
    ],
    tags={tag: name for tag, name in WITH_WING.tags.items() if tag not in ("porter-1", "ventilator-1")},
)
