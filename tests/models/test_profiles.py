import pytest
import torch

import crossfix
from crossfix.files.bundle_folder import BundleFolder
from crossfix.files.recording import write_recording
from crossfix.models.checkpoint import Checkpoint, load_checkpoint
from crossfix.models.export import export_bundle, write_bundle
from crossfix.models.multiview.model import MultiView
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.errors import InputError
from tests.helpers import plane_waves
from tests.shared.site.test_profiles import ceiling
from tests.sightings import scattered


def checkpoint_for(site):
    torch.manual_seed(0)
    return Checkpoint("joint", MultiView(site, "joint", (37, 38, 39), None, 2, 1), {})


def test_a_bundle_that_learned_the_raw_boards_still_gets_them(tmp_path):
    site, plain, recording = ceiling(), ceiling(profile=False), tmp_path / "walk.parquet"
    write_bundle(checkpoint_for(plain), BundleFolder(tmp_path / "raw", "export"))
    write_recording(plain, recording, [plane_waves(plain, scattered(plain, 5))])
    found, wanted = (crossfix.locate(each, recording, model=tmp_path / "raw") for each in (site, plain))
    assert len(found) == 5
    assert found == wanted


def test_a_bundle_that_learned_corrected_boards_refuses_raw_ones(tmp_path):
    write_bundle(checkpoint_for(ceiling()), BundleFolder(tmp_path, "export"))
    assert export_bundle(load_checkpoint(tmp_path)).manifest.geometry == ceiling().geometry
    with pytest.raises(InputError, match="another elements_m and calibration"):
        load_bundle(tmp_path, ceiling(profile=False))


def test_a_checkpoint_from_before_profiles_is_for_the_raw_boards(tmp_path):
    (path := tmp_path / "checkpoint.pt").write_bytes(checkpoint_for(ceiling()).to_bytes())
    torch.save({key: value for key, value in torch.load(path).items() if key != "profiles"}, path)
    assert load_checkpoint(path).model.site.geometry == ceiling(profile=False).geometry
