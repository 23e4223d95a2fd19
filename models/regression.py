"""Least-squares training that keeps the best checkpoint, as both papers' networks are trained."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from crossfix.models.job import TrainingJob
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.survey.folds import deal, held_out_groups

MIN_POINTS = 5
#: The share of the steps over which the rate rises, before it falls in a line to zero.
WARM_UP = 0.03


class DivergedError(InputError):
    """The settings were too bold for the data."""


@dataclass(frozen=True)
class Schedule:
    """How long to train."""

    steps: int
    batch: int
    steps_per_check: int
    #: Training stops after this many checks without a lower validation loss.
    patience: float = np.inf
    #: The loss that is recorded, and that picks the checkpoint.
    measure: Callable[[Tensor, Tensor], Tensor] = nn.functional.mse_loss


def survey_and_validation(job: TrainingJob, folds: int) -> tuple[Joined, Joined]:
    """Return a job's two recordings. Without a validation, one of so many folds of the survey stands in for one."""
    if job.survey is None:
        raise InputError("this architecture learns from a survey alone: give one with --data")
    if job.validation is not None:
        return job.survey, job.validation
    group = held_out_groups(job.site, job.survey)
    if (points := int(group.max()) + 1) < MIN_POINTS:
        raise InputError(f"--data has {points} surveyed points; give at least {MIN_POINTS}, or add --validate")
    held_out = deal(group, folds, job.seed) == 0
    return job.survey[~held_out], job.survey[held_out]


def _descend(
    network: nn.Module, optimizer: torch.optim.Optimizer, training: tuple[Tensor, Tensor], schedule: Schedule
) -> Iterator[Tensor]:
    """Take a schedule's steps down the mean squared error on (inputs, targets), and yield each batch's `measure`."""
    (inputs, targets), steps = training, schedule.steps
    rate = optimizer.defaults["lr"]
    order = torch.empty(0, dtype=torch.int64)
    network.train()
    for step in range(1, steps + 1):
        if len(order) < schedule.batch:
            order = torch.cat([order, torch.randperm(len(inputs))])
        batch, order = order[: schedule.batch], order[schedule.batch :]
        optimizer.param_groups[0]["lr"] = rate * min(step / (WARM_UP * steps), 1 - (step - 1) / steps)
        outputs, wanted = network(inputs[batch]), targets[batch]
        optimizer.zero_grad()
        nn.functional.mse_loss(outputs, wanted).backward()
        optimizer.step()
        yield schedule.measure(outputs.detach(), wanted)


def fit_best(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    training: tuple[Tensor, Tensor],
    validation: tuple[Tensor, Tensor],
    schedule: Schedule,
    progress: Callable[[str, int, int], None],
) -> np.ndarray:
    """Minimise the mean squared error on (inputs, targets), and leave the network as it was at its best check.

    Returns (check, 3): the epoch, the mean training loss since the check before, and the validation loss.
    """
    steps, epochs_per_step = schedule.steps, min(schedule.batch / len(training[0]), 1)
    curves, recent = [], []
    best_loss, best_check, best_state = np.inf, 0, None
    for step, loss in enumerate(_descend(network, optimizer, training, schedule), 1):
        recent.append(loss)
        progress("Training", step, steps)
        if step % schedule.steps_per_check and step < steps:
            continue
        checked = schedule.measure(predict(network, validation[0], schedule.batch), validation[1]).item()
        curves.append((step * epochs_per_step, torch.stack(recent).mean().item(), checked))
        recent.clear()
        network.train()
        if checked < best_loss:
            best_loss, best_check, best_state = checked, len(curves), deepcopy(network.state_dict())
        if len(curves) - best_check >= schedule.patience:
            break
    if best_state is None:
        raise DivergedError("training diverged: the validation loss was never finite")
    progress("Training", steps, steps)
    network.load_state_dict(best_state)
    network.eval()
    return np.array(curves)


def fit_whole_survey(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    training: tuple[Tensor, Tensor],
    schedule: Schedule,
    progress: Callable[[str, int, int], None],
) -> None:
    """Train on all of a survey, once the fold that stood in for a validation has given the error and the radius.

    Nothing is left to choose a checkpoint by. None is needed, as the rate falls to zero and the weights settle.
    """
    optimizer.state.clear()
    for step, loss in enumerate(_descend(network, optimizer, training, schedule), 1):
        if not loss.isfinite():
            raise DivergedError("training diverged on the whole survey")
        progress("Training on the whole survey", step, schedule.steps)
    network.eval()


@torch.no_grad()
def predict(network: nn.Module, inputs: Tensor, batch: int) -> Tensor:
    """Run a network without dropout, a batch at a time."""
    network.eval()
    return torch.cat([network(part) for part in inputs.split(batch)])
