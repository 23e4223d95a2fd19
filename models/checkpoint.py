"""Checkpoints: a trained model as tensors and plain values, which load without running any code."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from crossfix.models.architectures import architecture
from crossfix.models.staged import StagedModel
from crossfix.models.stored.box_tuples import BoxTuples
from crossfix.models.tuples.network import Network
from crossfix.shared.bundles.bundle import CHECKPOINT
from crossfix.shared.bundles.tuning import Tuning
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site


@dataclass(frozen=True)
class Checkpoint:
    """All that a bundle is made from. As with bundles, format 1 holds a site and the later ones do not."""

    architecture: str
    model: StagedModel | Network | BoxTuples
    #: The figures for the manifest, as plain JSON values.
    validation: dict[str, Any]

    def to_bytes(self) -> bytes:
        """Return the contents of a checkpoint's file."""
        model = self.model
        contents: dict[str, Any] = {"architecture": self.architecture, "validation": self.validation}
        contents["state"] = model.state_dict()
        if not isinstance(model, StagedModel):
            contents |= {
                "format_version": 3 if isinstance(model, Network) else 2,
                "tuning": model.tuning and model.tuning.model_dump_json(),
            }
        else:
            site = model.site.model_dump_json(include={"name", "area", "arrays", "anchors"}, exclude_defaults=True)
            contents |= {"format_version": 1, "site": site, "profiles": True, "settings": model.settings}
        file = io.BytesIO()
        torch.save(contents, file)
        return file.getvalue()


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint, or the one in a bundle's folder."""
    path = path / CHECKPOINT if path.is_dir() else path
    try:
        contents = torch.load(path, weights_only=True)
        if not isinstance(contents, dict):
            raise ValueError
        model = _READERS[contents["format_version"]](contents)
        return Checkpoint(contents["architecture"], model, contents["validation"])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (
        pickle.UnpicklingError,
        AttributeError,
        EOFError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path}: damaged, or not a checkpoint from this release's `crossfix train`") from error


def _staged(contents: dict[str, Any]) -> StagedModel:
    site = Site.model_validate_json(contents["site"])
    if not contents.get("profiles"):  # Release 0.1.0 trained on the boards as drawn.
        site = site.without_profiles()
    model = architecture(contents["architecture"]).model(site, **contents["settings"])
    model.load_state_dict(contents["state"])
    return model.eval()


def _box_tuples(contents: dict[str, Any]) -> BoxTuples:
    return BoxTuples(contents["state"], _tuning(contents))


def _portable(contents: dict[str, Any]) -> Network:
    network = Network()
    network.load_state_dict(contents["state"])
    network.tuning = _tuning(contents)
    return network


_READERS: dict[int, Callable[[dict[str, Any]], StagedModel | Network | BoxTuples]] = {
    1: _staged,
    2: _box_tuples,
    3: _portable,
}


def _tuning(contents: dict[str, Any]) -> Tuning | None:
    return Tuning.model_validate_json(contents["tuning"]) if contents["tuning"] else None
