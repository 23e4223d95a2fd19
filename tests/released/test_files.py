"""Files that release 0.1.0 wrote. They must open whole, and mean the same, in every later release: never remake them.

All come from its simulator. `site.toml` and its prior are from `calibrate`, `bundle` from `train --steps 150`, and
`positions.csv` from `locate site.toml recording.parquet --model bundle`. `cabin.toml` is a calibrated site of ranges
and angles, and `boarding.csv` a recording of it.
"""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq
import pytest

import crossfix
from crossfix.files.recording import read_reports, recording_table
from crossfix.locating.likelihood.prior import load_occupancy
from crossfix.shared.reports import Reports
from tests.models.paper_helpers import invoke

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def site():
    return crossfix.load_site(HERE / "site.toml")


def assert_holds(loaded, written):
    """Check that every value of a file is in what was loaded from it."""
    if isinstance(written, dict):
        for key, value in written.items():
            assert_holds(loaded[key], value)
    elif isinstance(written, list):
        for ours, theirs in zip(loaded, written, strict=True):
            assert_holds(ours, theirs)
    else:
        assert loaded == written


def assert_gives_the_released_positions(site, bundle):
    released = pa_csv.read_csv(HERE / "positions.csv").sort_by([("tag", "ascending"), ("time_s", "ascending")])
    found = crossfix.locate(site, HERE / "recording.parquet", model=bundle)
    found = found.sort_by([("tag", "ascending"), ("time_s", "ascending")])
    assert len(found) == 30
    for name in released.column_names:
        assert found[name].to_pylist() == pytest.approx(released[name].to_pylist(), abs=2e-3), name


@pytest.mark.parametrize("name", ["site.toml", "cabin.toml"])
def test_a_calibrated_site_keeps_every_value(name):
    assert_holds(crossfix.load_site(HERE / name).model_dump(mode="json"), tomllib.loads((HERE / name).read_text()))


def test_the_prior_keeps_its_grid(site):
    prior, written = load_occupancy(site.folder / site.prior.file), np.load(HERE / "site.prior.npz")
    assert (prior.min_m.tolist(), prior.cell_m) == ([0, 0], 0.1)
    assert np.array_equal(prior.weight, written["weight"])


@pytest.mark.parametrize(("site_file", "name"), [("site.toml", "recording.parquet"), ("cabin.toml", "boarding.csv")])
def test_a_recording_keeps_every_cell(site_file, name):
    site = crossfix.load_site(HERE / site_file)
    written = pq.read_table(HERE / name) if name.endswith("parquet") else pa_csv.read_csv(HERE / name)
    read = recording_table(site, Reports.concat(list(read_reports(site, HERE / name))))
    for column in written.column_names:
        assert read[column].to_pylist() == pytest.approx(written[column].to_pylist()), column


@pytest.mark.parametrize(
    ("site_file", "name", "fixes", "bound_m"),
    [("site.toml", "recording.parquet", 30, 0.2), ("cabin.toml", "boarding.csv", 95, 0.3)],
)
def test_the_likelihood_engine_is_still_accurate_on_them(site_file, name, fixes, bound_m):
    """Release 0.1.0 gave means of 0.12 and 0.20 m."""
    score = crossfix.evaluate(crossfix.load_site(HERE / site_file), HERE / name)
    assert score.fixes == fixes
    assert score.answered > 0.95
    assert score.mean_m < bound_m


def test_the_bundle_gives_the_positions_that_it_gave(site):
    assert_gives_the_released_positions(site, HERE / "bundle")


def test_the_checkpoint_exports_the_same_model(site, tmp_path):
    invoke("export", HERE / "bundle" / "checkpoint.pt", "--out", tmp_path)
    assert_gives_the_released_positions(site, tmp_path)


def test_locate_replaces_old_files_only_when_forced(tmp_path):
    for name in ("positions.csv", "boarding.csv"):
        shutil.copyfile(HERE / name, tmp_path / name)
    command = ("locate", HERE / "site.toml", HERE / "recording.parquet", "--out")
    for name in ("positions.csv", "boarding.csv"):
        with pytest.raises(crossfix.InputError, match="--force"):
            invoke(*command, tmp_path / name)
    assert "Located 30" in invoke(*command, tmp_path / "positions.csv", "--force")
