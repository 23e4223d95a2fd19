"""The architectures, by name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial

import torch

from crossfix.models.job import Trained, TrainingJob
from crossfix.models.multiview.model import MultiView
from crossfix.models.multiview.networks import DESIGNS
from crossfix.models.multiview.training import train_multiview
from crossfix.models.resnet.model import ResNet
from crossfix.models.resnet.training import Settings, train_resnet
from crossfix.models.staged import StagedModel
from crossfix.models.stored.site_tuples.network import SiteTuples
from crossfix.models.traffic.tuning import train_with_traffic
from crossfix.shared.errors import InputError, suggest


@dataclass(frozen=True)
class Architecture:
    """A model and the way to train it."""

    #: Called with a site and a model's `settings`, to rebuild it from a checkpoint of format 1.
    model: Callable[..., StagedModel]
    train: Callable[[TrainingJob], Trained]
    #: The keys of `TrainingJob.options` that it takes.
    options: tuple[str, ...] = ()
    #: Whether it learns from IQ. If not, it learns from ranges and azimuths.
    iq: bool = True
    #: The fewest anchors that it can place a tag with.
    anchors: int = 2
    #: Whether it also learns from fixes with no ground truth.
    traffic: bool = False


ARCHITECTURES = {
    "tuples": Architecture(SiteTuples, train_with_traffic, anchors=1, traffic=True),
    **{name: Architecture(MultiView, partial(train_multiview, name), ("size", "augment")) for name in DESIGNS},
    "resnet": Architecture(ResNet, train_resnet, tuple(option.name for option in fields(Settings)), iq=False),
}


def architecture(name: str) -> Architecture:
    """Look up a name that a user gave."""
    if name not in ARCHITECTURES:
        raise InputError(f"unknown architecture {name!r}; {suggest(name, ARCHITECTURES)}")
    return ARCHITECTURES[name]


def train(name: str, job: TrainingJob) -> Trained:
    """Train an architecture. The same job gives the same model."""
    chosen = architecture(name)
    if foreign := sorted(job.options.keys() - set(chosen.options)):
        raise InputError(f"--{foreign[0].replace('_', '-')} does not apply to --arch {name}")
    if chosen.iq and (job.site.element_counts > 0).sum() < chosen.anchors:
        raise InputError(
            f"site {job.site.name!r} has {'fewer than two anchors' if chosen.anchors > 1 else 'no anchor'} with an "
            "array, and the models learn from IQ. "
            "For anchors that report angles or ranges, run `crossfix calibrate` and use the likelihood engine"
        )
    with repeatable(job.seed):
        return chosen.train(job)


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Set torch up for training, and afterwards give the caller back its threads, random state and arithmetic."""
    threads = torch.get_num_threads()
    # Torch cannot be asked whether it flushes denormal numbers to zero, so one is tried.
    flushed = not torch.tensor(1e-40, dtype=torch.float32).mul(1).item()
    with torch.random.fork_rng(range(torch.cuda.device_count())), torch.enable_grad():
        # The matrices are too small to gain from threads, and one thread adds up in the same order on any machine.
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        torch.manual_seed(seed)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            torch.set_flush_denormal(flushed)
