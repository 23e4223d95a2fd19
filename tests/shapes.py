"""Small buildings that are not boxes."""

from crossfix.shared.site import Site

#: An L of 20 x 16 m, whose yard is the corner beyond (8, 6).
ELL_M = [[0, 0], [20, 0], [20, 6], [8, 6], [8, 16], [0, 16]]
#: Its walls, with a door onto the yard between x = 12 and 14.
ELL_WALLS = [{"line_m": [[12, 6], *ELL_M[3:], *ELL_M[:3], [14, 6]], "material": "brick"}]


def box_m(left, bottom, right, top):
    return [[left, bottom], [right, bottom], [right, top], [left, top]]


def site_with(anchors_m, roof_m=3, outline_m=None, **keys) -> Site:
    """Return a site of 20 x 16 m with boards that face down."""
    area = {"min_m": [0, 0, min([0, *(floor["level_m"] for floor in keys.get("floors", ()))])]}
    area |= {"max_m": [20, 16, roof_m], "tag_height_m": [0.8, 1.4], "outline_m": outline_m}
    anchors = [
        {"id": f"a{number}", "position_m": position_m, "pitch_deg": -90, "array": "BRD4191A"}
        for number, position_m in enumerate(anchors_m)
    ]
    return Site.model_validate({"name": "shape", "area": area, "anchors": anchors} | keys)


ELL = site_with([[4, 3, 2.8], [11, 3, 2.8], [17, 3, 2.8], [4, 9, 2.8], [4, 14, 2.8]], walls=ELL_WALLS)
#: A hall two storeys high, with a mezzanine where x is under 6. Six anchors are on the roof, and two lower.
HALL = site_with(
    [[10, 4, 6], [16, 4, 6], [10, 12, 6], [16, 12, 6], [3, 4, 6], [3, 12, 6], [3, 4, 2.9], [3, 12, 2.9]],
    roof_m=6.4,
    floors=[
        {"name": "ground", "level_m": 0},
        {"name": "mezzanine", "level_m": 3.2, "outline_m": [box_m(0, 0, 6, 16)]},
    ],
    stairs=[{"floor": "ground", "line_m": [[11, 15], [5.5, 15]]}],
)
#: The same with a mezzanine of wood, through which the lower anchors hear the tags above them.
WOODEN_HALL = HALL.changed(floors=[HALL.floors[0].model_dump(), HALL.floors[1].model_dump() | {"material": "wood"}])
