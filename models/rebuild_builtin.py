"""Train the model that ships with Crossfix anew: `python -m crossfix.models.rebuild_builtin`."""

import logging
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from crossfix.models.architectures import repeatable
from crossfix.models.checkpoint import Checkpoint, load_checkpoint
from crossfix.models.export import export_bundle
from crossfix.models.stored.growing import grown
from crossfix.models.tuples.network import Network
from crossfix.models.tuples.pretraining import SHARDS, STEPS, kept_shard, pretrain
from crossfix.shared.bundles.bundle import BUILTIN_FOLDER, CHECKPOINT
from crossfix.shared.files.outputs import write_files


def main(
    out: Annotated[Path, typer.Option(help="The bundle's folder. By default the package's own.")] = BUILTIN_FOLDER,
    work: Annotated[
        Path, typer.Option(help="Keeps the simulated fixes and a checkpoint. Empty it when the simulator changes.")
    ] = Path("build/builtin"),
    start: Annotated[Path | None, typer.Option(help="A checkpoint to go on from, of format 2 or 3.")] = None,
    shards: Annotated[int, typer.Option(min=1, help="Each holds 63 sites and 30,000 fixes.")] = SHARDS,
    steps: Annotated[int, typer.Option(min=10)] = STEPS,
) -> None:
    """Simulate random sites, train on them, and write the bundle."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    # Until it has freed a large block, glibc hands each temporary array back to the kernel, which halves the speed.
    np.empty(30 << 20, np.uint8)
    for folder in (work, out):
        folder.mkdir(parents=True, exist_ok=True)

    def save(network: Network) -> None:
        write_files({work / CHECKPOINT: Checkpoint("tuples", network, {}).to_bytes()})

    with repeatable(0):
        network = _first_network(start)
        pretrain(network, [kept_shard(number, work) for number in range(shards)], steps, save)
        checkpoint = Checkpoint("tuples", network, {"simulated": True})
        files = {CHECKPOINT: checkpoint.to_bytes()} | export_bundle(checkpoint).files
    write_files({out / name: contents for name, contents in files.items()})


def _first_network(start: Path | None) -> Network:
    if start is None:
        return Network()
    model = load_checkpoint(start).model
    return model if isinstance(model, Network) else grown(model.state_dict())


if __name__ == "__main__":
    typer.run(main)
