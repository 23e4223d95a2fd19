"""Indoor maps for the tests, which are drawn in metres and written in degrees."""

import io
import json
import zipfile

import shapely

from crossfix.shared.site.world import World

PLACE = World(latitude_deg=-33.87, longitude_deg=151.2, x_bearing_deg=112)
LOBBY, ANNEX, WARDS = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "c7a")


def feature(shape_m, world=PLACE, **properties):
    """Without a world the shape keeps its coordinates."""
    shape = shapely.transform(shape_m, world.to_degrees) if world else shape_m
    members = {key: properties.pop(key) for key in ("id", "feature_type") if key in properties}
    return {"type": "Feature", **members, "geometry": shapely.geometry.mapping(shape), "properties": properties}


def collection(*features, **members):
    return json.dumps({"type": "FeatureCollection", "features": features, **members}).encode()


def zipped(features_by_type):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("clinic/manifest.json", '{"version": "1.0.0", "language": "en"}')
        archive.writestr("__MACOSX/clinic/._unit.geojson", b"\0\5\26\7")
        for kind, features in features_by_type.items():
            archive.writestr(f"clinic/{kind}.geojson", collection(*features))
    return stream.getvalue()


def level(id, ordinal, name, *box_m):
    return feature(shapely.box(*box_m), id=id, feature_type="level", ordinal=ordinal, name={"en": name}, outdoor=False)


def unit(level_id, category, shape_m, name=None):
    return feature(shape_m, feature_type="unit", level_id=level_id, category=category, name=name and {"en": name})


ATRIUM = shapely.box(8, 1, 12, 3)
#: Two storeys with an atrium, and an annex of one.
CLINIC = {
    "venue": [feature(shapely.box(-200, -200, 200, 200), feature_type="venue", name={"en": "Clinic"})],
    "address": [{"type": "Feature", "feature_type": "address", "geometry": None, "properties": {}}],
    "level": [
        level(WARDS, 1, "Wards", 0, 0, 20, 10),
        level(LOBBY, 0, "Lobby", 0, 0, 20, 10),
        level(ANNEX, 0, "Annex", 24, 0, 30, 6),
    ],
    "unit": [
        unit(LOBBY, "room", shapely.box(0, 5, 7.85, 10), "Pharmacy"),
        unit(LOBBY, "concrete", shapely.box(7.85, 5, 8.15, 10)),
        unit(LOBBY, "office", shapely.box(8.15, 5, 16, 10)),
        unit(LOBBY, "stairs", shapely.box(16, 5, 20, 10)),
        unit(LOBBY, "walkway", shapely.box(0, 0, 10, 5)),
        unit(LOBBY, "walkway", shapely.box(10, 0, 20, 5)),
        unit(ANNEX, "storage", shapely.box(24, 0, 30, 6), "Store"),
        unit(WARDS, "room", shapely.box(0, 5, 16, 10), "Ward A"),
        unit(WARDS, "stairs", shapely.box(16, 5, 20, 10)),
        unit(WARDS, "walkway", shapely.box(0, 0, 20, 5).difference(ATRIUM)),
        unit(WARDS, "opentobelow", ATRIUM),
    ],
    "opening": [
        feature(shapely.LineString([(x_m, 5), (x_m + 1, 5)]), feature_type="opening", level_id=level_id)
        for level_id, x_m in ((LOBBY, 2), (LOBBY, 12), (LOBBY, 17), (WARDS, 6), (WARDS, 17))
    ],
}
