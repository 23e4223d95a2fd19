"""A small site that uses every key of a building."""

SQUARE_M = [[0, 0], [4, 0], [4, 6], [0, 6]]
VALUES = {
    "name": "house",
    "area": {"min_m": [0, 0, 0], "max_m": [8, 6, 6], "tag_height_m": [0.8, 1.2]},
    "arrays": {"ell": {"elements_m": [[0, 0], [0.05, 0], [0, 0.05]], "profile": False}},
    "anchors": [
        {"id": "a", "position_m": [1, 1, 2.8], "pitch_deg": -90, "array": "ell", "calibration": {"array_scale": 1}},
        {"id": "b", "position_m": [7, 5, 2.8], "yaw_deg": 180, "measures": ["range"], "surveyed": True},
        {"id": "c", "position_m": [4, 3, 5.8], "pitch_deg": -90, "array": "BRD4191A"},
    ],
    "floors": [{"name": "down", "level_m": 0}, {"name": "up", "level_m": 3, "material": "wood", "loss_db": 9}],
    "walls": [
        {"floor": "down", "line_m": [[4, 0], [4, 2]], "material": "brick"},
        {"floor": "up", "line_m": [[4, 3], [4, 6], [0, 6]], "loss_db": 5},
    ],
    "stairs": [{"floor": "down", "line_m": [[7, 1], [7, 5]]}],
    "materials": {"brick": 9},
    "zones": [{"name": "stores", "floor": "down", "polygon_m": SQUARE_M}],
    "tags": {"t1": "Pump"},
    "alerts": [
        {"name": "Few", "when": "too_few", "zone": "stores", "limit": 1, "kind": "pump", "labels": {"state": "free"}},
        {"name": "Long", "when": "stays", "for_s": 1, "enabled": True},
    ],
}
