"""The paper's recipe: mean squared error on the angles, with early stopping."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from crossfix.models.job import Trained, TrainingJob, errors_m
from crossfix.models.multiview.features import COPIES, augmented
from crossfix.models.multiview.model import MultiView
from crossfix.models.regression import Schedule, fit_best, fit_whole_survey, survey_and_validation
from crossfix.models.staged import as_tensor
from crossfix.shared.errors import InputError
from crossfix.shared.geometry import CHANNEL_HZ, angles_deg
from crossfix.shared.reports import Joined
from crossfix.survey.folds import held_out_groups
from crossfix.survey.radius import radius_factor

RATE = 0.002
BATCH = 128
STEPS = 12_000
#: The validation error is measured this often. Training stops after `PATIENCE` such checks with no improvement.
STEPS_PER_CHECK = 50
PATIENCE = 120
#: Without --validate, a first training is scored on one of this many folds of the survey. A second then uses all.
FOLDS = 5
#: The networks take a fixed set of radio channels: those in at least this share of the anchors' reports of a fix.
FIXED_SHARE = 0.75
#: The model answers a fix that is as complete as this share of the survey's fixes, or that lacks one packet more.
WHOLE_SHARE = 0.95
#: Augmentation starts from at most this many fixes, drawn at random, which bounds its memory.
MAX_AUGMENTED_FIXES = 5000


def train_multiview(name: str, job: TrainingJob) -> Trained:
    """Train one of the five architectures."""
    survey, validation = survey_and_validation(job, FOLDS)
    channels, packets = _fixed_channels(name, survey, len(job.site.anchors))
    min_anchors = max(int(np.quantile((packets > 0).sum(axis=1), 1 - WHOLE_SHARE)), 2)
    most_lost = int(np.quantile(((packets > 0) * (len(channels) - packets)).sum(axis=1), WHOLE_SHARE)) + 1
    model = MultiView(job.site, name, channels, job.options.get("size"), min_anchors, most_lost)

    vectors, heard, angles_rad = _tensors(model, survey)
    if not _tensors(model, validation)[1].any((0, 1)).all():
        raise InputError(f"--validate lacks the channels that --data has: it needs IQ and rssi_dbm on {channels}")
    model.scaling.fit(vectors, heard)
    model.mean_rad[:] = angles_rad.mean(0)
    model.unit_rad.fill_((angles_rad - model.mean_rad).std().clamp(min=0.01))
    optimizer = torch.optim.Adam(model.network.parameters(), RATE, fused=True)
    # A point or two beside an anchor would decide a squared validation error, and stop training too soon.
    schedule = Schedule(job.steps or STEPS, BATCH, STEPS_PER_CHECK, PATIENCE, torch.nn.functional.l1_loss)
    augment = job.options.get("augment", True)
    training, checked = _scaled(model, survey, augment=augment), _scaled(model, validation, augment=False)
    untrained = deepcopy(model.network.state_dict())
    losses = fit_best(model.network, optimizer, training, checked, schedule, job.progress)
    error_m, radius_m = errors_m(model, validation)
    if np.isnan(error_m).all():
        raise InputError("no held-out fix has the anchors and measurements that the survey's fixes have")
    model.radius_scale *= radius_factor(error_m, radius_m, held_out_groups(job.site, validation), scaled=False)
    if job.validation is None:
        # Starting afresh does better than going on from weights that have learned the other folds by heart.
        model.network.load_state_dict(untrained)
        whole = _scaled(model, Joined.concat([survey, validation]), augment=augment)
        fit_whole_survey(model.network, optimizer, whole, schedule, job.progress)
    losses[:, 1:] *= np.degrees(model.unit_rad.item())
    return Trained(model, validation, error_m, losses=losses, loss_label="Mean absolute error (degrees)")


def _fixed_channels(name: str, survey: Joined, anchors: int) -> tuple[list[int], np.ndarray]:
    """Return the channels that a survey's fixes share, and how many of them each anchor has (fix, anchor)."""
    reports = survey.reports
    rows = reports.has_iq & np.isfinite(reports.rssi_dbm)
    if not rows.any():
        raise InputError(f"--arch {name} needs rssi_dbm beside the IQ, and --data has none")
    heard = np.zeros((len(survey), anchors, len(CHANNEL_HZ)), bool)
    heard[survey.fix[rows], reports.anchor[rows], reports.channel[rows]] = True
    share = heard[heard.any(axis=2)].mean(axis=0)
    if share.max() < FIXED_SHARE:
        raise InputError(
            f"--arch {name} needs the same fixed channels in every fix, such as 37, 38 and 39 under one sequence. "
            f"--data has {np.count_nonzero(share)} channels, and the commonest, {share.argmax()}, is in only "
            f"{share.max():.0%} of its fixes. --arch tuples takes any channel"
        )
    channels = np.flatnonzero(share >= FIXED_SHARE)
    return channels.tolist(), heard[..., channels].sum(axis=2)


def _tensors(model: MultiView, joined: Joined) -> tuple[Tensor, Tensor, Tensor]:
    """Return `all_packets`, and the true azimuths and elevations (fix, anchor, 2) in the anchors' frames."""
    site = model.site
    offset_m = np.einsum("aij,fai->faj", site.rotations, joined.truth_m[:, None] - site.positions_m)[:, model.used]
    return *model.all_packets(model.examples(joined)), as_tensor(np.radians(np.stack(angles_deg(offset_m), -1)))


def _scaled(model: MultiView, joined: Joined, *, augment: bool) -> tuple[Tensor, Tensor]:
    """Return the network's inputs and targets for some fixes and, if asked, for faded copies of them."""
    vectors, heard, angles_rad = _tensors(model, joined)
    inputs, targets = model.scaling(vectors, heard), (angles_rad - model.mean_rad) / model.unit_rad
    if not augment:
        return inputs, targets
    some = torch.randperm(len(vectors))[:MAX_AUGMENTED_FIXES]
    faded = model.scaling(augmented(vectors[some]), heard[some].repeat(COPIES, 1, 1))
    return torch.cat([inputs, faded]), torch.cat([targets, targets[some].repeat(COPIES, 1, 1)])
