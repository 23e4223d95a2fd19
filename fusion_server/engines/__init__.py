"""The engines, by name."""

from pathlib import Path

from shared.errors import InputError, suggest
from shared.fixes import Engine
from shared.site import Site

ENGINES = ("likelihood", "neural", "pdda", "gaussian")


def open_engine(site: Site, model: Path | None = None, name: str | None = None) -> Engine:
    """Return the engine that `--model` and `--engine` ask for. With neither it is `likelihood`."""
    name = name or ("neural" if model else "likelihood")
    if name not in ENGINES:
        raise InputError(f"unknown engine {name!r}; {suggest(name, ENGINES)}")
    if (name == "neural") != (model is not None):
        raise InputError(f"the {name} engine takes no --model" if model else "the neural engine needs --model")
    if model is not None:
        from shared.bundle import load_bundle
        from shared.neural import NeuralEngine

        return NeuralEngine(site, load_bundle(model, site))
    if name == "pdda":
        from fusion_server.engines.pdda import PddaEngine

        return PddaEngine(site)
    if name == "gaussian":
        from fusion_server.engines.gaussian import GaussianEngine

        return GaussianEngine(site)
    from fusion_server.engines.likelihood import LikelihoodEngine

    return LikelihoodEngine(site)
