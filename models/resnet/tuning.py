"""The paper's Bayesian search over the network's training settings."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import TrialState
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from crossfix.models.architectures import train
from crossfix.models.job import TrainingJob
from crossfix.models.regression import DivergedError, survey_and_validation
from crossfix.models.resnet.training import FOLDS, OPTIMIZERS
from crossfix.shared.errors import InputError

#: The paper's Table 2.
SPACE: dict[str, tuple[Any, ...]] = {
    "optimizer": tuple(OPTIMIZERS),
    "learning_rate": (0.01, 0.001, 0.0005, 0.0001),
    "batch_size": (8, 16, 32, 64),
    "dropout": (0.2, 0.3, 0.4, 0.5),
}
#: Trials drawn at random before the sampler's model of the losses takes over.
RANDOM_TRIALS = 4


@dataclass(frozen=True)
class TuningTrial:
    """One finished training."""

    settings: dict[str, Any]
    #: The least mean squared error on the validation fixes; infinite if training diverged.
    loss_m2: float


def tune(job: TrainingJob, path: Path, trials: int) -> Iterator[TuningTrial]:
    """Yield the trials that a study file holds, then run and yield more, each new, until there are `trials`."""
    study = _open(path, job)
    # With a validation named, a trial does not go on to the whole survey, which would not change its loss.
    survey, validation = survey_and_validation(job, FOLDS)
    job = replace(job, survey=survey, validation=validation)
    tried = []
    for past in study.get_trials(states=[TrialState.COMPLETE]):
        tried.append(past.params)
        yield TuningTrial(past.params, past.values[0])
    space: dict[str, BaseDistribution] = {name: CategoricalDistribution(values) for name, values in SPACE.items()}
    while len(tried) < trials:
        # A seed for each trial, so that a resumed search does not draw its first trials again.
        rng = np.random.default_rng([job.seed, len(tried)])
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=int(rng.integers(2**32)))
        trial = study.ask(space)
        if trial.params in tried:
            study.tell(trial, state=TrialState.FAIL)
            everything = (dict(zip(SPACE, values, strict=True)) for values in product(*SPACE.values()))
            untried = [settings for settings in everything if settings not in tried]
            study.enqueue_trial(untried[rng.integers(len(untried))])
            continue
        try:
            losses = train("resnet", replace(job, options=job.options | trial.params)).losses
            assert losses is not None
            loss_m2 = float(np.nanmin(losses[:, 2]))
        except DivergedError:
            loss_m2 = math.inf
        study.tell(trial, loss_m2)
        tried.append(trial.params)
        yield TuningTrial(trial.params, loss_m2)


def _open(path: Path, job: TrainingJob) -> optuna.Study:
    """Open or start a study, and refuse one whose losses would not compare with this job's."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    digest = hashlib.sha256(repr((job.site.geometry_id, job.site.area, job.seed, job.options)).encode())
    for joined in filter(None, (job.survey, job.validation)):
        digest.update(np.column_stack([joined.reports.range_m, joined.reports.azimuth_deg]).tobytes())
        digest.update(joined.truth_m.tobytes())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        url = URL.create("sqlite", database=str(path)).render_as_string()
        study = optuna.create_study(storage=url, study_name="resnet", load_if_exists=True)
    except (OSError, SQLAlchemyError) as error:
        raise InputError(f"cannot keep a study in {path}: {getattr(error, 'orig', error)}") from error
    if study.get_trials(states=[TrialState.COMPLETE]) and study.user_attrs["job"] != digest.hexdigest():
        raise InputError(
            f"{path} holds a search with other data, site, --width, --epochs or --seed; name a new --study"
        )
    study.set_user_attr("job", digest.hexdigest())
    return study
