"""The engines, by name."""

import os
from collections.abc import Callable
from pathlib import Path

from crossfix.locating.engine import Engine, NeuralEngine
from crossfix.shared.bundles.bundle import Bundle, load_bundle
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.site import BUILTIN, Site

ENGINES = ("likelihood", "neural", "pdda", "gaussian")


def choose_engine(site: Site, model: Path | None = None, name: str | None = None) -> tuple[str, Path | None]:
    """Return the engine's name and its model: those of `--engine` and `--model`, or else of the site's `model`.

    With none of the three, the engine is `likelihood`.
    """
    if model is None and name in (None, "neural"):
        model = _own_model(site)
    name = name or ("neural" if model else "likelihood")
    if name not in ENGINES:
        raise InputError(f"unknown engine {name!r}; {suggest(name, ENGINES)}")
    if (name == "neural") != (model is not None):
        raise InputError(f"the {name} engine takes no --model" if model else "the neural engine needs --model")
    return name, model


def _own_model(site: Site) -> Path | None:
    if (path := site.model_path) and path != BUILTIN and not os.path.isdir(path):  # noqa: PTH112, as it never raises
        raise InputError(
            f'site {site.name!r} has model = "{site.model}", which is not "builtin", and there is no folder {path}. '
            "Train that bundle, or leave the key out to run the likelihood engine"
        )
    return path


def open_engine(site: Site, model: Path | None = None, name: str | None = None) -> Engine:
    """Return the engine that `choose_engine` names."""
    name, model = choose_engine(site, model, name)
    if model is not None:
        return bundle_engine(site, load_bundle(model, site))
    if name == "pdda":
        from crossfix.locating.engines.pdda import PddaEngine

        return PddaEngine(site)
    if name == "gaussian":
        from crossfix.locating.engines.gaussian import GaussianEngine

        return GaussianEngine(site)
    from crossfix.locating.likelihood.engine import LikelihoodEngine

    return LikelihoodEngine(site)


def bundle_engine(site: Site, bundle: Bundle) -> NeuralEngine:
    """Return the engine that runs a bundle's format."""
    from crossfix.locating.engines.site_bound import SiteBoundEngine
    from crossfix.locating.engines.stored_tuples import StoredTuplesEngine
    from crossfix.locating.tuples.engine import TuplesEngine

    engines: dict[int, Callable[[Site, Bundle], NeuralEngine]] = {
        1: SiteBoundEngine,
        2: StoredTuplesEngine,
        3: TuplesEngine,
    }
    return engines[bundle.manifest.format_version](site, bundle)
