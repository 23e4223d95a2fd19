"""Deciding, as samples come, which anchors are at fault and which have been mended."""

from collections import defaultdict, deque
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel
from crossfix.survey.checks.explanation import FEW_ANCHORS, Explanation
from crossfix.survey.checks.faults import Fault
from crossfix.survey.checks.fitting import Fit, Poses, clear_chances, usual_scale
from crossfix.survey.checks.inquiry import Findings, Inquiry
from crossfix.survey.checks.samples import Sample, Window, as_reports
from crossfix.survey.checks.screen import DOUBT_LOG_ODDS, IN_VIEW, LEAST_PLACES, direct_share, doubt
from crossfix.survey.sightings import Sightings

#: An anchor is judged on its latest samples. A gross fault shows in few, before the older ones are gone, and a slight
#: one takes many. A new pose is fitted to all that are kept.
WINDOWS, KEPT = (16, 28, 48, 96), 200
FEWEST, RECENT = WINDOWS[0], WINDOWS[2]
#: An anchor is looked at after this many new samples.
DUE = 8
#: After an inquiry that found nothing, the next takes so many times its doubt. That bar sinks again with each look.
BAR_RISE, BAR_DECAY = 1.4, 0.99
#: Where echoes cast doubt on many anchors, inquiries that find nothing would never end. So there is credit for this
#: many, and one more is earned in so many samples. With none left, an inquiry takes twice the doubt of any of those.
MOST_IN_VAIN, SAMPLES_PER_INQUIRY, PRESSING_FACTOR = 5, 100, 2.0
#: A new sample replaces an older one in the same cell of this size, so that tags at rest cannot crowd out the others.
CELL_M = (0.25, 0.25, 2.0)
#: An anchor is blamed only with these log odds, and with a lead over blaming another both in sum and as a factor.
BLAME_LOG_ODDS, LEAD_LOG_ODDS, LEAD_FACTOR = 8.0, 3.0, 1.5
#: Echoes can bend a sound anchor's bearings along some metres of a walk, so a new pose takes these log odds.
POSE_LOG_ODDS = 11.0
#: Every window is another chance for echoes to mimic a fault. Once an anchor has had so many samples, blaming it takes
#: more, by this much for each factor of e in their number, up to a limit.
FREE_SAMPLES, TOLL_LOG_ODDS, MOST_TOLL_LOG_ODDS = 200, 3.0, 5.0
#: An anchor is trusted again when no more than this share of the `LIMITS` is left, and so many sightings are direct.
MENDED_SHARE, MENDED_DIRECT = 0.7, 0.7
#: A new pose is offered once it rests on this many places.
POSE_PLACES = 7.0


@dataclass
class _Record:
    """What is kept of one anchor."""

    samples: dict[tuple[int, ...], Sample] = field(default_factory=dict)  # By cell, the oldest first.
    due_in: int = FEWEST
    seen: int = 0
    #: If it is at fault, the number of the first sample that is taken to be of the fault, and how many have come since.
    since: int = 0
    unfitted: int = 0

    def latest(self, count: int) -> list[Sample]:
        return list(self.samples.values())[-count:]


class Reviewer:
    """Keeps each anchor's samples under one geometry. It has no clock, and is for one thread at a time."""

    def __init__(self, site: Site, faults: tuple[Fault, ...] = ()) -> None:
        self.site, self.faults = site, faults
        self._poses, self._model = Poses(site.positions_m, site.rotations), site.error_model
        self._records: dict[int, _Record] = defaultdict(_Record)
        #: By anchor and length of window, the doubt that starts an inquiry.
        self._bars: dict[tuple[int, int], float] = {}
        self._count = 0
        self._credit, self._vain_doubts = float(MOST_IN_VAIN), deque[float](maxlen=MOST_IN_VAIN)

    def review(self, sightings: Sightings, loudest: np.ndarray, position_m: np.ndarray, model: ErrorModel) -> None:
        """Take some sampled fixes, with what `Sample` holds of each (fix, ...), and bring `faults` up to date.

        `model` says how sound anchors err on this site.
        """
        self._model = model
        self._keep(sightings, loudest, position_m)
        due = [anchor for anchor, record in self._records.items() if record.due_in <= 0]
        due = [anchor for anchor in due if len(self._records[anchor].samples) >= FEWEST]
        for anchor in due:
            self._records[anchor].due_in = DUE
        for fault in self.faults:
            if fault in self.faults and (own := [anchor for anchor in self._anchors_of(fault) if anchor in due]):
                self._reconsider(fault, own[0])
        due = [anchor for anchor in due if self._records[anchor].samples]
        if sound := sorted(set(due).difference(self._distrusted())):
            self._examine(sound)

    def _keep(self, sightings: Sightings, loudest: np.ndarray, position_m: np.ndarray) -> None:
        sightings = sightings[np.argsort(sightings.fix, kind="stable")]
        position_m = self._starts_m(sightings, position_m)
        numbers = self._count + np.arange(len(loudest))
        self._count += len(loudest)
        self._credit = min(self._credit + len(loudest) / SAMPLES_PER_INQUIRY, MOST_IN_VAIN)
        window = Window(numbers, sightings, loudest, position_m)
        in_view = clear_chances(self.site, self._model, window, self._poses, position_m) > IN_VIEW
        for fix, bounds in enumerate(pairwise(sightings.fix.searchsorted(np.arange(len(window) + 1)))):
            own = sightings[np.arange(*bounds)]
            if len(set(own.anchor.tolist())) < 2:
                continue
            sample = Sample(int(numbers[fix]), own, int(loudest[fix]), position_m[fix])
            cell = tuple((position_m[fix] // CELL_M).astype(int).tolist())
            for anchor in set(own.anchor[in_view[slice(*bounds)]].tolist()):
                record = self._records[anchor]
                record.samples.pop(cell, None)
                record.samples[cell] = sample
                record.due_in, record.unfitted = record.due_in - 1, record.unfitted + 1
                record.seen += 1
                if len(record.samples) > KEPT:
                    del record.samples[next(iter(record.samples))]

    def _starts_m(self, sightings: Sightings, position_m: np.ndarray) -> np.ndarray:
        """Give a fix with no position the one that all anchors suggest, or else one in front of an anchor."""
        site, position_m = self.site, position_m.copy()
        if len(own := sightings[np.isnan(position_m[sightings.fix, 0])]):
            position_m[own.fix] = (site.positions_m + site.rotations[:, :, 0])[own.anchor].clip(
                *site.building.tag_box_m
            )
            found = self._engine.locate(as_reports(site, own))
            position_m[np.unique(own.fix)[found.answered]] = found.position_m[found.answered]
        return position_m

    def _examine(self, anchors: list[int]) -> None:
        """Screen some trusted anchors together, and inquire into the one that looks worst, if any looks bad."""
        ignored = self._distrusted()
        recent = {anchor: self._records[anchor].latest(WINDOWS[-1]) for anchor in anchors}
        union = {sample.number: sample for samples in recent.values() for sample in samples}
        fit = self._fit([union[number] for number in sorted(union)], ignored)
        doubts = {
            (anchor, count): doubt(fit, anchor, samples[-count:][0].number)
            for anchor, samples in recent.items()
            for shorter, count in pairwise((0, *WINDOWS))
            if len(samples) > shorter
        }
        bars = self._bars
        bars.update({key: max(bars.get(key, 0) * BAR_DECAY, DOUBT_LOG_ODDS) for key in doubts})
        over = [key for key in doubts if doubts[key] >= bars[key]]
        if not over:
            return
        worst, count = max(over, key=doubts.__getitem__)
        if self._credit < 1 and doubts[worst, count] < PRESSING_FACTOR * max(self._vain_doubts):
            return
        findings = self._inquire(recent[worst][-count:], [worst], ignored)
        best = findings.explanations[0]
        chances = max(self._records[best.anchors[0]].seen / FREE_SAMPLES, 1)
        if _stands_out(findings, min(TOLL_LOG_ODDS * np.log(chances), MOST_TOLL_LOG_ODDS)) and best.is_gross():
            self._blame(best, None)
        elif either := _either_swap(findings):
            self._blame(either, None)
        elif best.places >= LEAST_PLACES:
            # Sound anchors that are a little off, or often blocked, would otherwise be inquired into again and again.
            near_miss = best.log_odds >= max(BLAME_LOG_ODDS / 3, findings.askew_log_odds / LEAD_FACTOR)
            factor = 1 / BAR_RISE if near_miss else BAR_RISE
            if not near_miss:
                self._credit = max(self._credit - 1, 0)
                self._vain_doubts.append(doubts[worst, count])
            # A window that reaches back to before a fault misleads, so it does not hold the shorter ones up.
            bars.update({key: max(bars[key], doubts[key] * factor) for key in over if key[1] >= count})

    def _inquire(self, samples: list[Sample], suspects: list[int], ignored: list[int]) -> Findings:
        """Return the explanations that blame some suspects, or the anchors that might be to blame in their stead."""
        fit = self._fit(samples, ignored)
        heard = set(fit.window.sightings.anchor.tolist())
        rivals = {anchor: doubt(fit, anchor) for anchor in sorted(heard.difference(suspects, ignored))}
        # Where many anchors hear a tag, a fault casts little doubt on the others. Where few do, any may be to blame.
        few = len(heard.difference(ignored)) <= FEW_ANCHORS
        likely = [anchor for anchor in rivals if few or rivals[anchor] >= DOUBT_LOG_ODDS]
        likely.sort(key=lambda anchor: -rivals[anchor])
        tried = [anchor for anchor in suspects if anchor in heard] + likely
        return Inquiry(self._engine, fit, ignored, tried[: FEW_ANCHORS if few else 2]).findings(tuple(sorted(suspects)))

    def _reconsider(self, fault: Fault, anchor: int) -> None:
        """Trust a fault's anchors again if their latest samples fit the site file, or else learn more of the fault."""
        anchors, record = self._anchors_of(fault), self._records[anchor]
        ignored = [other for other in self._distrusted() if other not in anchors]
        suspects = [anchor, *(other for other in anchors if other != anchor)]
        samples = [sample for sample in record.samples.values() if sample.number >= record.since]
        if len(samples) < FEWEST:
            return
        if self._is_mended(samples[-RECENT:], suspects, ignored):
            self.faults = tuple(other for other in self.faults if other != fault)
            for each in anchors:  # These are of the fault, and would bring it back.
                self._records[each] = _Record()
                self._bars |= {(each, count): DOUBT_LOG_ODDS for count in WINDOWS}
            return
        # Each fit waits for half as many samples again, so a fault that stands for long costs little.
        if record.unfitted >= max(len(samples) / 2, 3 * DUE):
            record.unfitted = 0
            findings = self._inquire(samples, suspects, ignored)
            # The same anchors stay blamed unless others are clearly to blame.
            found = (each for each in findings.explanations if _stands_out(findings) or {*each.anchors} == {*anchors})
            if (best := next(found, None)) and best.log_odds >= BLAME_LOG_ODDS and best.is_gross(MENDED_SHARE):
                self._blame(best, fault)

    def _is_mended(self, samples: list[Sample], suspects: list[int], ignored: list[int]) -> bool:
        """Say whether the first suspect's samples agree with the site file, but for a slight change of pose."""
        fit, anchor = self._fit(samples, ignored), suspects[0]
        if fit.weight.sum() < LEAST_PLACES or direct_share(fit, anchor) < MENDED_DIRECT:
            return False
        if doubt(fit, anchor) >= DOUBT_LOG_ODDS:
            return False
        heard = [each for each in suspects if each in fit.window.sightings.anchor]
        found = Inquiry(self._engine, fit, ignored, heard).findings(tuple(sorted(suspects))).explanations
        # The best pose is judged by its size alone. Any change is unlikely while the evidence is thin.
        pose = next((each for each in found if each.is_pose), None)
        others = max(each.log_odds for each in found if not each.is_pose)
        slight = pose is not None and pose.places >= LEAST_PLACES and not pose.is_gross(MENDED_SHARE)
        return slight and others < -LEAD_LOG_ODDS

    def _blame(self, best: Explanation, earlier: Fault | None) -> None:
        """Take an explanation as a fault, in place of an earlier one and of any other that names its anchors."""
        fault = best.fault(with_pose=earlier is not None and best.places >= POSE_PLACES)
        for anchor in set(best.anchors).difference(self._distrusted()):
            # The older part of the window may be from before the fault.
            self._records[anchor].since = int(best.fit.window.number[-DUE])
            self._records[anchor].unfitted = 0
        stay = (other for other in self.faults if other != earlier and not {*other.anchor_ids} & {*fault.anchor_ids})
        self.faults = (*stay, fault)

    def _fit(self, samples: list[Sample], ignored: list[int]) -> Fit:
        window = Window.of(samples)
        clear = clear_chances(self.site, self._model, window, self._poses, window.position_m)
        clear[np.isin(window.sightings.anchor, ignored)] = 0
        scale = usual_scale(self._model)
        fit = Fit(self.site, self._model, window, self._poses, window.position_m, scale, clear).refined(2)
        return fit.rescaled(most=scale)  # Wider errors would hide the fault that widened them.

    def _anchors_of(self, fault: Fault) -> list[int]:
        return [self.site.anchor_index[name] for name in fault.anchor_ids]

    def _distrusted(self) -> list[int]:
        return [anchor for fault in self.faults for anchor in self._anchors_of(fault)]

    @cached_property
    def _engine(self) -> LikelihoodEngine:
        """An engine without a prior, which would hide a tag's being placed where none goes."""
        return LikelihoodEngine(self.site.changed(prior=None) if self.site.prior else self.site)


def _stands_out(findings: Findings, toll_log_odds: float = 0) -> bool:
    """Say whether the first explanation is likely, and clearly ahead of all that do not blame its anchors."""
    best, *rest = findings.explanations
    if best.log_odds - toll_log_odds < (POSE_LOG_ODDS if best.is_pose else BLAME_LOG_ODDS):
        return False
    rival = max((each.log_odds for each in rest if not {*each.anchors} & {*best.anchors}), default=0)
    return best.log_odds >= max(rival + LEAD_LOG_ODDS, rival * LEAD_FACTOR, findings.askew_log_odds)


def _either_swap(findings: Findings) -> Explanation | None:
    """Blame two pairs, if only their swaps stand out.

    In a symmetric room, swapping one pair fits as well as swapping the other and turning the world round. No position
    is then better than one that may be at the wrong end.
    """
    if len(findings.explanations) < 3:  # A frozen anchor may have been the only one tried.
        return None
    best, second, *rest = findings.explanations
    if not best.kind == second.kind == "swapped" or {*best.anchors} & {*second.anchors}:
        return None
    if second.log_odds < max(BLAME_LOG_ODDS, rest[0].log_odds * LEAD_FACTOR) or not best.is_gross():
        return None
    return replace(best, anchors=best.anchors + second.anchors)
