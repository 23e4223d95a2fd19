"""Checkpoints: a trained model as tensors and plain values, which load without running any code."""

import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from crossfix.models.architectures import architecture
from crossfix.models.staged import StagedModel
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site

#: A checkpoint's name inside the folder of its bundle.
CHECKPOINT = "checkpoint.pt"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    """All that a bundle is made from."""

    architecture: str
    model: StagedModel
    #: The figures for the manifest, as plain JSON values.
    validation: dict[str, Any]

    def to_bytes(self) -> bytes:
        """Return the contents of a checkpoint's file."""
        contents = {
            "format_version": _FORMAT_VERSION,
            "architecture": self.architecture,
            "site": self.model.site.model_dump_json(
                include={"name", "area", "arrays", "anchors"}, exclude_defaults=True
            ),
            "profiles": True,
            "settings": self.model.settings,
            "state": self.model.state_dict(),
            "validation": self.validation,
        }
        file = io.BytesIO()
        torch.save(contents, file)
        return file.getvalue()


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint, or the one in a bundle's folder."""
    path = path / CHECKPOINT if path.is_dir() else path
    try:
        contents = torch.load(path, weights_only=True)
        if not isinstance(contents, dict) or contents["format_version"] != _FORMAT_VERSION:
            raise ValueError
        site = Site.model_validate_json(contents["site"])
        if not contents.get("profiles"):  # Release 0.1.0 trained on the boards as drawn.
            site = site.without_profiles()
        model = architecture(contents["architecture"]).model(site, **contents["settings"])
        model.load_state_dict(contents["state"])
        return Checkpoint(contents["architecture"], model.eval(), contents["validation"])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (pickle.UnpicklingError, EOFError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not a checkpoint from this release's `crossfix train`") from error
