"""The site file's `model`, which every command follows."""

import json
import shutil

import pytest

import crossfix
from crossfix.cli.options import DEMO_FOLDER
from crossfix.files.recording import write_recording
from crossfix.locating.engines import choose_engine, open_engine
from crossfix.ops.deployment.folder import write_deployment
from crossfix.ops.deployment.sources import Sources
from crossfix.shared.errors import InputError
from crossfix.shared.site import BUILTIN, load_site
from crossfix.shared.site.watch import SiteWatch
from crossfix.survey.calibration.held_out import FittedSite
from crossfix.survey.calibration.site_file import write_site
from tests.helpers import plane_waves, report_messages
from tests.live import get_json, needs_mosquitto, wait_for
from tests.models.paper_helpers import invoke
from tests.shared.site.test_watch import settle

PLAIN = (DEMO_FOLDER / "site.toml").read_text().replace('model = "builtin"', "")
HERE = [2, 4, 1.1]


def name_model(path, model):
    path.write_text(f'model = "{model}"\n{PLAIN}' if model else PLAIN)
    return load_site(path)


@pytest.fixture
def path(tmp_path):
    shutil.copytree(DEMO_FOLDER / "bundle", tmp_path / "models" / "tuned")
    name_model(tmp_path / "site.toml", "models/tuned")
    return tmp_path / "site.toml"


def test_options_come_before_the_key(path, monkeypatch):
    site, own, other = load_site(path), path.parent / "models" / "tuned", DEMO_FOLDER / "bundle"
    assert choose_engine(site) == choose_engine(site, name="neural") == ("neural", own)
    assert choose_engine(site, other) == ("neural", other)
    assert choose_engine(site, name="pdda") == ("pdda", None)
    assert choose_engine(name_model(path, None)) == ("likelihood", None)
    assert choose_engine(name_model(path, "builtin")) == ("neural", BUILTIN)
    monkeypatch.chdir(path.parent)
    own.rename("builtin")
    assert choose_engine(name_model(path.relative_to(path.parent), "./builtin"))[1] == path.parent / "builtin"


@pytest.mark.parametrize("model", ["Builtin", "likelihood", "x" * 1000])
def test_a_model_that_is_not_there_is_named_unless_it_is_overridden(path, model):
    site = name_model(path, model)
    with pytest.raises(InputError, match=f'model = "{model}", which is not "builtin", and there is no folder'):
        open_engine(site)
    assert open_engine(site, name="likelihood").name == "likelihood"


def test_commands_and_python_follow_it(path):
    site, recording = load_site(path), path.with_name("walk.parquet")
    write_recording(site, recording, [plane_waves(site, [HERE, [5, 3, 1.1]])])
    given = crossfix.evaluate(site.changed(model=None), recording, model=DEMO_FOLDER / "bundle").mean_m
    assert crossfix.evaluate(site, recording).mean_m == given
    assert crossfix.evaluate(site, recording, engine="likelihood").mean_m != given
    assert json.loads(invoke("evaluate", path, recording, "--json"))["mean_m"] == given
    assert "fits the site" in invoke("doctor", path, recording)
    with pytest.raises(InputError, match="no trained bundle"):
        invoke("evaluate", path, recording, "--folds", 2)


def test_the_bundle_that_the_file_names_is_watched_even_before_it_exists(path):
    watch = SiteWatch(path, None, lambda site: open_engine(site).name)
    assert (watch.first[1], settle(watch)) == ("neural", None)
    name_model(path, "next")
    assert (settle(watch), "no folder" in watch.refusal) == (None, True)
    shutil.copytree(DEMO_FOLDER / "bundle", path.with_name("next"))
    assert (settle(watch)[0].model, settle(watch), watch.refusal) == ("next", None, None)
    name_model(path, None)
    assert settle(watch)[1] == "likelihood"


def test_a_deployment_carries_the_bundle(path):
    folder = path.with_name("deploy")
    write_deployment(path, folder, "server.local", None, Sources("report", (), None))
    shutil.rmtree(path.with_name("models"))
    assert open_engine(load_site(folder / "site" / "site.toml")).name == "neural"
    own = folder / "anchors" / "anchor-a1"
    assert "--model" not in (own / "crossfix-anchor.service").read_text()
    name_model(path, DEMO_FOLDER / "bundle")
    with pytest.raises(InputError, match="must be in the site file's folder"):
        write_deployment(path, folder, "server.local", None, Sources("report", (), None))


def test_a_calibrated_file_in_another_folder_keeps_its_bundle(path):
    site, out = load_site(path), path.parent / "elsewhere" / "calibrated.toml"
    out.parent.mkdir()
    write_site(path, site, FittedSite(site, None), out)
    assert load_site(out).model == "../models/tuned"


@needs_mosquitto
def test_running_processes_follow_it(lab, path):
    site, bundle_id = (
        name_model(path, None),
        open_engine(name_model(path.with_name("s.toml"), "models/tuned")).bundle_id,
    )
    lab.mosquitto()
    client, server = lab.client("crossfix/demo/positions"), lab.serve(path)
    lab.anchor(path, "a1", "--id=a2", "--id=a3", "--id=a4")

    def all_run(revision, bundle):
        anchors = get_json(f"{server.url}/api/v1/anchors")["anchors"]
        return {(anchor["revision"], anchor["bundle"]) for anchor in anchors} == {(revision, bundle)}

    for sequence, (model, bundle) in enumerate([(None, None), ("models/tuned", bundle_id), (None, None)]):
        revision = name_model(path, model).revision
        wait_for(lambda revision=revision, bundle=bundle: all_run(revision, bundle))
        for name, rows in report_messages(site, plane_waves(site, [HERE], first_sequence=sequence)):
            client.publish(f"crossfix/demo/report/{name}", rows)
        wait_for(lambda sequence=sequence: any(row["sequence"] == sequence for row in client.rows))
