"""A file with slips in it is read, or refused with an InputError. What is read can be used."""

import io
import json
import math
import re
import sqlite3
import tomllib
import warnings
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import ezdxf
import numpy as np
import pytest
import shapely
import tomlkit
from PIL import Image
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.fusion_server.assembly import assemble
from crossfix.fusion_server.assets.registry import UNKNOWN
from crossfix.fusion_server.assets.sheet import read_sheet
from crossfix.fusion_server.editing.drawings import Choices
from crossfix.fusion_server.editing.plans import read_plan
from crossfix.fusion_server.editing.store import check_site
from crossfix.fusion_server.history.backup import restore
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.outputs.settings import load_outputs
from crossfix.importers.drawings.walls import read_walls
from crossfix.joining.recordings import load_joined
from crossfix.joining.rows import join_reports
from crossfix.locating.engines import open_engine
from crossfix.shared.errors import InputError
from crossfix.shared.site import load_site
from crossfix.shared.site.building import Wall
from crossfix.shared.site.file import site_of
from crossfix.shared.site.service import Zone
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.offer import SITE_FILE, ShippedSite, make_offer
from crossfix.simulator.scene import Scene
from crossfix.survey.diagnosis.layout import diagnose_layout
from tests import vendors
from tests.fusion_server.history.rows import sample
from tests.fuzz import building
from tests.fuzz.mutations import altered, corrupted, fuzz, retyped
from tests.importers import test_range_logs, test_raw_samples
from tests.importers.importing import saved, with_ids
from tests.importers.indoor_maps import CLINIC, collection, zipped


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@contextmanager
def read_or_refused():
    """NumPy's warnings count as faults, since they tell of a number that has become nonsense."""
    with warnings.catch_warnings(action="error", category=RuntimeWarning), suppress(InputError):
        yield


@fuzz
def test_fuzz_site_file(folder, random):
    values = altered(random, building.VALUES)
    with read_or_refused():
        site = site_of(values, folder / "site.toml")
        list(diagnose_layout(site))
        check_site(site, folder / "site.toml")
        offer, files = make_offer(site, None)
        assert ShippedSite.parse(files["site"][SITE_FILE], offer.revision).geometry_id == site.geometry_id
        assemble(site, engine := open_engine(site), Drops()).node.close()
        if len(reports := Scene(site, "walk", 1, 1, 0).reports(range(2))):
            estimates = engine.locate(join_reports(site, reports))
            assert np.isfinite(estimates.radius95_m[estimates.answered]).all()


def drawing(kind):
    document = ezdxf.new(units=6)
    document.blocks.new("bay").add_lwpolyline([(0, 0, 0.5), (2, 0, 0), (2, 2, 0)], "xyb")
    space = document.modelspace()
    space.add_lwpolyline(building.SQUARE_M, close=True)
    space.add_line((0.2, 0), (0.2, 6))
    space.add_arc((2, 2), 1, 0, 90)
    space.add_spline([(0, 0), (1, 2), (3, 3)])
    space.add_ellipse((2, 2), (1, 0), 0.5)
    space.add_mline([(0, 3), (4, 3)])
    space.add_polyline2d([(5, 0), (5, 6)])
    space.add_blockref("bay", (4, 0), {"rotation": 30, "xscale": 2}).grid((2, 1), (3, 3))
    document.write(stream := io.StringIO() if kind == "asc" else io.BytesIO(), kind)
    return stream.getvalue().encode() if kind == "asc" else stream.getvalue()


@pytest.fixture(scope="module")
def drawings():
    head, entities, tail = re.fullmatch(rb"(?s)(.*\nENTITIES\n)(.*?)(  0\nENDSEC\n.*)", drawing("asc")).groups()
    binary = drawing("bin")
    feature = {"type": "Feature", "properties": {"layer": "wall", "level": 0}}
    shapes = [("LineString", [[0, 0], [9, 0]]), ("Polygon", [[*building.SQUARE_M, [0, 0]]])]
    features = [feature | {"geometry": {"type": kind, "coordinates": corners}} for kind, corners in shapes]
    geojson = {"type": "FeatureCollection", "crs": "EPSG:3857", "features": features}
    indoor_map = json.loads(collection(*CLINIC["level"], *CLINIC["unit"][::3], *CLINIC["opening"][:2]))
    return [
        lambda random: head + retyped(random, entities) + tail,
        lambda random: retyped(random, head) + entities + tail,
        lambda random: corrupted(random, binary),
        lambda random: corrupted(random, zipped(CLINIC)),
        lambda random: json.dumps(altered(random, indoor_map)).encode(),
        lambda random: json.dumps(altered(random, geojson | {"crs": random.choice([None, "EPSG:3857"])})).encode(),
    ]


@fuzz
def test_fuzz_drawings(drawings, random):
    with read_or_refused():
        found = read_walls(random.choice(drawings)(random), Choices())
        assert found["walls"] or found["problem"]
        for wall in found["walls"]:
            Wall.model_validate(wall)
        for zone in found["zones"]:
            assert shapely.Polygon(Zone.model_validate(zone).polygon_m).is_valid


@pytest.fixture(scope="module")
def pictures():
    found = []
    for kind in ("PNG", "JPEG", "WEBP", "TIFF", "GIF", "BMP", "PDF"):
        (exif := Image.Exif())[0x0112] = 6  # Turned, as by a camera.
        Image.linear_gradient("L").resize((40, 30)).save(stream := io.BytesIO(), kind, exif=exif)
        found.append(stream.getvalue())
    return found


@fuzz
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_fuzz_plans(pictures, random):
    picture = random.choice(pictures)
    with pytest.MonkeyPatch.context() as patch, read_or_refused():
        patch.setattr("crossfix.fusion_server.editing.plans.SIDE_PX", 64)
        patch.setattr("crossfix.fusion_server.editing.plans.MAX_PIXELS", 10**6)
        plan = read_plan((retyped if picture.startswith(b"%PDF") else corrupted)(random, picture), 1)
        assert Image.open(io.BytesIO(plan.contents)).size == plan.size_px


@fuzz
def test_fuzz_asset_sheets(folder, random):
    sheet = 'Assets\nTag ID,name,kind,state,Next service\np1,"Pump, 1",pump,free,2027\n\nb1,\'=Bed,bed,,x\n'
    (folder / "assets.csv").write_bytes(retyped(random, sheet.replace(",", random.choice(",;\t"))))
    with read_or_refused():
        for tag, edit in read_sheet(folder / "assets.csv").items():
            json.dumps([tag, edit.applied_to(tag, UNKNOWN)], ensure_ascii=False).encode()


@pytest.fixture(scope="module")
def logs(room, tmp_path_factory):
    """Give (site file, file name, text) for each vendor's format."""
    ranging = saved(with_ids(room, "0B01", "0B02", "0B03", "0B04"), tmp_path_factory.mktemp("ranging"))
    array = {"elements_m": [(0, 0), (0.05, 0), (0, 0.05)], "pattern": test_raw_samples.PATTERN, "slot_us": 2}
    sampling = saved(vendors.with_array(room, **array), tmp_path_factory.mktemp("sampling"))
    hall = tmp_path_factory.mktemp("hall") / "hall.toml"
    import_(vendors.write_config(hall.parent), "--area", "0,0,8,6", "--tag-height", "1", "--out", hall)
    found = [(ranging, "tag.log", text) for text in test_range_logs.KITS.values()]
    found += [(sampling, name, text) for name, text in test_raw_samples.FILES.values()]
    found.append((sampling, "a.log", "".join(vendors.uudf(room, n % 4, (2, 3, 1), n, n // 4) for n in range(8))))
    for topic, report in (("angle", vendors.angle_report), ("iq_report", vendors.iq_report)):
        lines = [
            f"silabs/aoa/{topic}/{name}/{vendors.TAG} {json.dumps(report(name, (2, 3, 1), 5))}\n"
            for name in vendors.LOCATORS
        ]
        found.append((hall, "capture.txt", "".join(lines)))
    return found


def import_(*arguments):
    CliRunner().invoke(app, ["import", "--force", *map(str, arguments)], catch_exceptions=False)


@fuzz
def test_fuzz_vendor_logs(logs, folder, random):
    site_file, name, text = random.choice(logs)
    (folder / name).write_bytes(retyped(random, text))
    (out := folder / "out.parquet").unlink(missing_ok=True)
    with read_or_refused():
        import_(folder / name, "--site", site_file, "--out", out)
    assert not out.exists() or len(load_joined(load_site(site_file), [out]))


@fuzz
def test_fuzz_vendor_configuration(folder, random):
    config = vendors.write_config(folder, altered(random, vendors.CONFIG))
    (out := folder / "imported.toml").unlink(missing_ok=True)
    with read_or_refused():
        import_(config, "--area", "0,0,8,6", "--tag-height", "1", "--out", out)
    assert not out.exists() or load_site(out).anchors


@pytest.fixture(scope="module")
def backup(folder):
    store = Store(str(folder / "whole.db"))
    store.write(Changes([sample(f"t{n % 9}", 1e9 + n, ("west",)) for n in range(300)]))
    store.database.close()
    return (folder / "whole.db").read_bytes()


@fuzz
def test_fuzz_backups(backup, folder, random):
    (folder / "backup.db").write_bytes(corrupted(random, backup))
    for old in folder.glob("restored.db*"):
        old.unlink()
    with read_or_refused():
        restore(folder / "backup.db", str(folder / "restored.db"))
    if (folder / "restored.db").exists():
        with closing(sqlite3.connect(folder / "restored.db")) as restored:
            assert restored.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert restored.execute("SELECT count(*) FROM crossfix_positions").fetchone() == (300,)


OUTPUTS = """outbox = "waiting.db"
home_assistant = { broker = "mqtt://user:SESAME@ha.example:1883", prefix = "homeassistant" }
omlox = { url = "https://hub.example/v2", zone_id = "6f1c2b1e-0000-4000-8000-000000000001", token = "SESAME", interval_s = 1 }
[[webhooks]]
url = "https://user:SESAME@wms.example:8443/hooks"
secret = "whsec_SESAMEAAAAAAAAAAAAAAAAAAAAAAAAAA"
types = ["zone.entered"]
"""  # noqa: E501


@fuzz
def test_fuzz_outputs_file(folder, random):
    text = retyped(random, OUTPUTS)
    if random.random() < 0.5:
        with suppress(TypeError, ValueError):  # TOML cannot say everything.
            text = tomlkit.dumps(altered(random, tomllib.loads(OUTPUTS))).encode()
    (folder / "outputs.toml").write_bytes(text)
    try:
        settings = load_outputs(folder / "outputs.toml")
    except InputError as error:
        assert "SESAME" not in str(error) or "unknown key" in str(error)
    else:
        assert all(24 <= len(webhook.key) <= 64 for webhook in settings.webhooks)
        assert settings.omlox is None or math.isfinite(settings.omlox.interval_s)
        assert settings.outbox is None or Path(settings.outbox).resolve()
