"""Training the residual network on a survey of ranges and azimuths."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from crossfix.locating.fixes import radius95_m
from crossfix.models.job import Trained, TrainingJob
from crossfix.models.regression import Schedule, fit_best, fit_whole_survey, predict, survey_and_validation
from crossfix.models.resnet.model import ResNet
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.reports import Joined
from crossfix.survey.folds import held_out_groups
from crossfix.survey.radius import radius_factor

OPTIMIZERS = {
    "adam": torch.optim.Adam,
    "adamax": torch.optim.Adamax,
    "adagrad": torch.optim.Adagrad,
    "rmsprop": torch.optim.RMSprop,
}
#: Without --validate, one of this many folds of the survey is held out.
FOLDS = 10
#: Training then goes on with the whole survey, for a quarter as many steps.
FURTHER_STEPS_DIVISOR = 4
#: By default training ends after the paper's number of epochs, or sooner once it has been shown `FIXES_SEEN` fixes.
EPOCHS = 50
FIXES_SEEN = 300_000


@dataclass(frozen=True)
class Settings:
    """The options of `--arch resnet`."""

    width: int = 8
    epochs: int | None = None
    optimizer: str = "adam"
    learning_rate: float = 0.003
    batch_size: int = 32
    dropout: float = 0.2


def train_resnet(job: TrainingJob) -> Trained:
    """Train on a GPU if there is one, and keep the epoch with the least validation loss."""
    settings = Settings(**job.options)
    if (optimizer := OPTIMIZERS.get(settings.optimizer.lower())) is None:
        raise InputError(f"unknown optimizer {settings.optimizer!r}; {suggest(settings.optimizer, OPTIMIZERS)}")
    survey, validation = survey_and_validation(job, FOLDS)
    # Two ranges cross in two places.
    least = 2 if np.isfinite(survey.reports.azimuth_deg).any() else 3
    min_anchors = max(int(survey.heard(len(job.site.anchors)).sum(axis=1).min()), least)
    model = ResNet(job.site, settings.width, settings.dropout, min_anchors)

    fixes = settings.epochs * len(survey) if settings.epochs else min(EPOCHS * len(survey), FIXES_SEEN)
    batch = min(settings.batch_size, len(survey))
    schedule = Schedule(job.steps or -(-fixes // batch), batch, -(-len(survey) // batch))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    training, checked = _tensors(model, survey, device), _tensors(model, validation, device)
    network = model.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    stepper = optimizer(network.parameters(), settings.learning_rate, foreach=True)
    losses = fit_best(network, stepper, training, checked, schedule, job.progress)
    position_m = predict(network, checked[0], batch).cpu()
    if job.validation is None:
        whole = _tensors(model, Joined.concat([survey, validation]), device)
        further = replace(schedule, steps=-(-schedule.steps // FURTHER_STEPS_DIVISOR))
        fit_whole_survey(network, stepper, whole, further, job.progress)
    network.to("cpu", memory_format=torch.contiguous_format)

    measured, truth_m = (part.cpu() for part in checked)
    offset_m = (position_m - truth_m).numpy()
    _fit_covariance(model, offset_m, model.support(measured, position_m).numpy(), held_out_groups(job.site, validation))
    answered = validation.heard(len(job.site.anchors)).sum(axis=1) >= min_anchors
    error_m = np.where(answered, np.linalg.norm(offset_m, axis=1), np.nan)
    return Trained(model, validation, error_m, losses=losses, loss_label="Mean squared error (square metres)")


def _tensors(model: ResNet, joined: Joined, device: str) -> tuple[Tensor, Tensor]:
    """Return the measurements (fix, anchor, 4) and the true positions (fix, xy). Maps are built a batch at a time."""
    examples = model.examples(joined)
    return model.measured(model.combination_inputs(examples)[0]).to(device), examples.truth_m[:, :2].to(device)


def _fit_covariance(model: ResNet, offset_m: np.ndarray, support: np.ndarray, group: np.ndarray) -> None:
    """Fit the model's covariance to held-out errors (fix, xy), given their support (fix,) and survey points (fix,).

    The logarithm of the error is regressed on the support, with a slope of at most 0. What remains sets each axis's
    standard deviation, which is then scaled until the radii hold 95% of the errors.
    """
    error_m, centred = np.linalg.norm(offset_m, axis=1), support - support.mean()
    slope = min(float(centred @ np.log(error_m + 0.01) / (centred @ centred + 1e-6)), 0)
    growth = np.exp(slope * support)
    deviation_m = np.abs(offset_m / growth[:, None]).mean(axis=0) + 0.001
    deviation_m *= radius_factor(error_m, growth * radius95_m(np.diag(deviation_m**2)[None]), group, scaled=False)
    model.deviation_m[:] = torch.from_numpy(deviation_m)
    model.log_deviation_per_support.fill_(slope)
