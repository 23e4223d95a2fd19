"""The engines, by name."""

from pathlib import Path

from crossfix.locating.engine import Engine
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.site import Site

ENGINES = ("likelihood", "neural", "pdda", "gaussian")


def open_engine(site: Site, model: Path | None = None, name: str | None = None) -> Engine:
    """Return the engine that `--model` and `--engine` ask for. With neither it is `likelihood`."""
    name = name or ("neural" if model else "likelihood")
    if name not in ENGINES:
        raise InputError(f"unknown engine {name!r}; {suggest(name, ENGINES)}")
    if (name == "neural") != (model is not None):
        raise InputError(f"the {name} engine takes no --model" if model else "the neural engine needs --model")
    if model is not None:
        from crossfix.locating.engines.neural import NeuralEngine
        from crossfix.shared.bundles.bundle import load_bundle

        return NeuralEngine(site, load_bundle(model, site))
    if name == "pdda":
        from crossfix.locating.engines.pdda import PddaEngine

        return PddaEngine(site)
    if name == "gaussian":
        from crossfix.locating.engines.gaussian import GaussianEngine

        return GaussianEngine(site)
    from crossfix.locating.likelihood.engine import LikelihoodEngine

    return LikelihoodEngine(site)
