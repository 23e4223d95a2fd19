"""One simulated site as release 0.2.0 wrote it. These files must open whole for good: never remake them.

In `0.2.0/tuned`, `bundle` is from `train --data ... --steps 20`, and `positions.csv` from `locate site.toml
recording.parquet`. `0.2.0/deployment` is from `init --deploy --broker-host localhost --source report`, and then
`enrol spare --input /dev/ttyUSB2 --baud 1000000`; its secrets guard nothing. `0.2.0/shipped` is the `--state` of anchor
a1, which was shipped the site first with no model and then with the bundle.
"""

import json
import shutil
import tomllib
from pathlib import Path

import pyarrow.csv as pa_csv
import pyarrow.parquet as pq
import pytest

import crossfix
from crossfix.anchor_node.shipped.start import open_receiver
from crossfix.files.recording import read_reports, recording_table
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.reports import Reports
from crossfix.shared.transport.address import BrokerAddress
from tests.live import needs_mosquitto, wait_for
from tests.models.paper_helpers import invoke
from tests.ops.stack import deployed_stack, problem_of, unit_arguments
from tests.released.test_files import assert_holds
from tests.shipping import open_for_anchors

RELEASE = Path(__file__).parent / "0.2.0"
TUNED = RELEASE / "tuned"
SITE = crossfix.load_site(TUNED / "site.toml")
BUNDLE_ID = "74253a748e780ce0"


def assert_gives_the_released_fixes(bundle):
    order = [("tag", "ascending"), ("sequence", "ascending")]
    released = pa_csv.read_csv(TUNED / "positions.csv").sort_by(order)
    found = crossfix.locate(SITE, TUNED / "recording.parquet", model=bundle).sort_by(order)
    assert len(found) == 20
    for name in ("tag", "sequence", "x_m", "y_m"):
        assert found[name].to_pylist() == pytest.approx(released[name].to_pylist(), abs=2e-3), name


def test_the_site_the_tuning_and_the_recording_keep_every_value():
    assert_holds(SITE.model_dump(mode="json"), tomllib.loads((TUNED / "site.toml").read_text()))
    manifest = load_bundle(TUNED / "bundle", SITE).manifest
    assert_holds(manifest.model_dump(mode="json"), json.loads((TUNED / "bundle/manifest.json").read_text()))
    written = pq.read_table(TUNED / "recording.parquet")
    read = recording_table(SITE, Reports.concat(list(read_reports(SITE, TUNED / "recording.parquet"))))
    for column in written.column_names:
        assert read[column].to_pylist() == pytest.approx(written[column].to_pylist()), column


def test_the_bundle_gives_the_fixes_that_it_gave():
    assert_gives_the_released_fixes(TUNED / "bundle")


def test_the_checkpoint_exports_the_same_model(tmp_path):
    invoke("export", TUNED / "bundle/checkpoint.pt", "--out", tmp_path)
    assert_gives_the_released_fixes(tmp_path)
    assert load_bundle(tmp_path, SITE).manifest.id == BUNDLE_ID


def test_an_anchor_starts_from_either_revision_that_it_was_shipped(tmp_path):
    state = shutil.copytree(RELEASE / "shipped", tmp_path / "state")

    def start():
        return open_receiver("a1", BrokerAddress("127.0.0.1", 18831), None, state, open_for_anchors).take()

    site, model = start()
    assert (site.revision, site.anchors, model.bundle_id) == ("b1aece615964b84d", SITE.anchors, BUNDLE_ID)
    next(state.rglob("tuple.onnx")).unlink()
    site, model = start()
    assert (site.revision, site.anchors, model) == ("e055fd89b3128854", SITE.anchors, None)


@pytest.fixture
def deployment(lab):
    folder = shutil.copytree(RELEASE / "deployment", lab.folder / "deployment")
    (folder / "history").mkdir()  # Git keeps no empty folder.
    return folder


@needs_mosquitto
def test_the_deployment_runs_as_it_is(lab, deployment):
    stack, token = deployed_stack(lab, deployment), (deployment / "credentials/server/token").read_text().strip()
    for name in ("broker", "server"):
        stack.start(name)
    lab.crossfix("a1", *unit_arguments(deployment / "anchors/anchor-a1", stack.tls_port))
    wait_for(lambda: stack.get("server", "rollout", token)["anchors"][0]["state"] == "current")
    assert stack.get("server", "rollout", token)["anchors"][0]["bundle"] == BUNDLE_ID
    spare = unit_arguments(deployment / "anchors/anchor-spare", stack.tls_port)
    assert problem_of(spare[spare.index("--broker") + 1]) is None
