"""The public Python API. Import these names from `crossfix`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from crossfix.locating.engines import open_engine
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site, load_site
from crossfix.survey.evaluation import answers, located_files
from crossfix.survey.score import Score, score

__all__ = ["InputError", "Score", "Site", "evaluate", "load_site", "locate", "train"]

File = str | Path


def locate(
    site: Site, recording: File, *, model: File | None = None, engine: str | None = None, track: bool = False
) -> pa.Table:
    """Return a row for each answered fix of a recording, with the columns that `crossfix locate` writes."""
    locator = open_engine(site, None if model is None else Path(model), engine)
    return pa.concat_tables(answers(site, fixes) for fixes, _ in located_files(locator, [Path(recording)], track=track))


def evaluate(
    site: Site,
    recordings: File | Iterable[File],
    *,
    model: File | None = None,
    engine: str | None = None,
    track: bool = False,
) -> Score:
    """Score positions against the ground truth of one or more recordings."""
    locator = open_engine(site, None if model is None else Path(model), engine)
    return score(site, located_files(locator, _paths(recordings), track=track))


def train(
    site: Site, out: File, *, data: File | Iterable[File] = (), validate: File | Iterable[File] = (), **options: Any
) -> dict[str, Any]:
    """Train a model and write its bundle to `out`. Return its held-out figures. This needs the `train` extra.

    `options` are those of `crossfix train`, such as `arch`, `seed`, `steps` and `force`.
    """
    from crossfix.ops.training import train_bundle

    common = {name: options.pop(name) for name in ("arch", "seed", "steps", "force") if name in options}
    return train_bundle(site, Path(out), _paths(data), _paths(validate), **common, options=options).validation


def _paths(files: File | Iterable[File]) -> list[Path]:
    return [Path(files)] if isinstance(files, str | Path) else [Path(file) for file in files]
