"""Finding the anchors that the site file describes wrongly, with or without ground truth.

Guesses at what is wrong compete by their posterior odds. The best is taken, the site is mended, and the search runs
again: without ground truth, each fault distorts the positions that judge the other anchors.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from crossfix.shared.site import Anchor, Site
from crossfix.survey.diagnosis.agreement import View
from crossfix.survey.diagnosis.findings import Finding, mended
from crossfix.survey.diagnosis.guesses import Hypothesis, angle_readings, conventions, swaps
from crossfix.survey.diagnosis.loudness import levels_rule_out_swap
from crossfix.survey.diagnosis.mistakes import Mistake, likeliest_mistake
from crossfix.survey.diagnosis.traffic import MIN_FIXES, Traffic

#: With the tags in fewer places, a wrong pose cannot be told from an echo.
MIN_PLACES = 2.5
#: A guess is taken when its posterior log odds reach this: 20 to 1.
MIN_LOG_ODDS = 3.0
#: Lasting echoes and detours can favour a wrong guess by this much in every place, and more places do not undo that.
_ECHO_GAIN = 0.2
#: An anchor of whose sightings this share agrees is not suspected.
_SOUND_AGREEMENT = 0.75
#: Short of that, undoing a mistake must multiply the share that agrees by this.
_MIN_GAIN = 1.8
#: Two swaps explain the sightings alike when the lesser has this share of the other's log odds.
_TIE = 0.8
#: Without ground truth, a round seeks the mistakes of this many anchors, and tries this many of those on the whole
#: site.
_MAX_SUSPECTS, _MAX_TRIED = 10, 4
_MAX_ROUNDS = 8


def diagnose_anchors(traffic: Traffic) -> list[Finding]:
    """Name the anchors that are turned, mirrored, swapped or misread, or that disagree."""
    site, has_truth = traffic.site, traffic.has_truth
    findings: list[Finding] = []
    open_anchors, doubted = traffic.anchors, set(traffic.anchors)
    views: dict[int, View] = {}
    for _ in range(_MAX_ROUNDS):
        # An anchor that agreed despite the others' faults need not be looked at again.
        views = {anchor: view for anchor, view in views.items() if anchor not in doubted}
        views |= _views(traffic, sorted(doubted))
        agreements = {anchor: view.agreement() for anchor, view in views.items()}
        doubted = {anchor for anchor in traffic.anchors if agreements.get(anchor, 0) < _SOUND_AGREEMENT}
        if found := _best_guess(traffic, views, agreements, open_anchors):
            findings += found
            if not any(finding.mend for finding in found):
                break
            traffic = replace(traffic, site=mended(traffic.site, found))
            doubted.update(site.anchor_index[name] for finding in found for name in finding.mend)
            # A wrong reading of its angles leaves an anchor's pose to be judged.
            posed = {name for finding in found for name, keys in finding.mend.items() if "angles" not in keys}
            open_anchors = [anchor for anchor in open_anchors if site.anchor_ids[anchor] not in posed]
            continue
        disagreeing = sorted(_disagreeing(views, agreements), key=agreements.__getitem__)
        for anchor in disagreeing if has_truth else disagreeing[:1]:
            findings.append(_disagreement(traffic, anchor, views[anchor], agreements[anchor]))
            traffic = traffic.without([anchor])
        if has_truth or not disagreeing:
            break
    return findings


def _views(traffic: Traffic, anchors: list[int]) -> dict[int, View]:
    """Take a quick look at some anchors, and without ground truth a thorough one at those that seem worst."""
    views = {anchor: traffic.view(anchor, afresh=False) for anchor in anchors}
    agreements = {anchor: view.agreement() if view and view.clear.any() else 0.5 for anchor, view in views.items()}
    for anchor in [] if traffic.has_truth else sorted(anchors, key=agreements.__getitem__)[:_MAX_SUSPECTS]:
        if agreements[anchor] < _SOUND_AGREEMENT:
            views[anchor] = traffic.view(anchor, afresh=True)
    return {anchor: view for anchor, view in views.items() if view}


def _best_guess(
    traffic: Traffic, views: Mapping[int, View], agreements: Mapping[int, float], open_anchors: list[int]
) -> list[Finding]:
    """Return the findings of the likeliest guess at the anchors that are still open, or none if no guess is likely."""
    site, settled = traffic.site, set(traffic.anchors) - set(open_anchors)
    suspects = [anchor for anchor in open_anchors if agreements.get(anchor, 1) < _SOUND_AGREEMENT]
    # Where no tag came, as on a floor that was not walked, nothing agrees. Such anchors must not crowd out the others.
    suspects.sort(key=lambda anchor: (np.count_nonzero(views[anchor].clear) < MIN_FIXES, agreements[anchor]))
    singles = dict(_single_mistakes(site, views, suspects if traffic.has_truth else suspects[:_MAX_SUSPECTS]))
    guesses = list(angle_readings(traffic))
    for guess in swaps(site, views, suspects, settled):
        if not levels_rule_out_swap(traffic, list(guess.changes(site))):
            guesses.append(guess)
    reports = traffic.joined.reports
    directed = np.intersect1d(open_anchors, reports.anchor[reports.has_iq | np.isfinite(reports.azimuth_deg)]).tolist()
    poor = [anchor for anchor in directed if agreements.get(anchor, 0) < _SOUND_AGREEMENT]
    if len(poor) >= max(len(directed) / 2, 2):
        guesses += conventions(site, directed)
    if not traffic.has_truth:
        # The positions that judged an anchor may be another's fault, so its mistake must help the whole site too.
        likeliest = sorted(singles, key=lambda anchor: -singles[anchor][1])[:_MAX_TRIED]
        guesses += [Hypothesis([singles[anchor][0].finding(site.anchors[anchor])], 0.01) for anchor in likeliest]
        singles = {}

    rated = []
    for guess in guesses:
        changes = guess.changes(site)
        # With ground truth, anchors are judged one by one. A guess at several must beat their own best explanations.
        alone = sum(singles[anchor][1] for anchor in changes if anchor in singles)
        gain, places = traffic.gain(changes)
        log_odds = gain - _ECHO_GAIN * places + np.log(guess.odds)
        if log_odds >= max(MIN_LOG_ODDS, alone) and places >= MIN_PLACES:
            rated.append((log_odds - alone, guess))
    if not rated:
        return [mistake.finding(site.anchors[anchor]) for anchor, (mistake, _) in sorted(singles.items())]
    rated.sort(key=lambda pair: -pair[0])
    log_odds, best = rated[0]
    if len(best.findings) > 1:
        return _without_bystanders(traffic, best)
    rivals = [guess for odds, guess in rated[1:] if odds > _TIE * log_odds and not traffic.has_truth]
    return [_unless_ambiguous(best.findings[0], rivals)]


def _single_mistakes(
    site: Site, views: Mapping[int, View], suspects: list[int]
) -> Iterator[tuple[int, tuple[Mistake, float]]]:
    """Yield each suspect that one gross mistake explains, with that mistake and its log odds."""
    for anchor in suspects:
        view, board = views[anchor], site.anchors[anchor]
        if view.has_directions and view.places >= MIN_PLACES:
            mistake, log_odds = likeliest_mistake(view, board)
            if mistake.is_gross and log_odds >= MIN_LOG_ODDS and _stands_out(view, board, mistake):
                yield anchor, (mistake, log_odds)


def _stands_out(view: View, anchor: Anchor, mistake: Mistake) -> bool:
    """Whether undoing a mistake makes an anchor sound, or far better. A wrong pose can fit a room's echoes a little."""
    return view.agreement(mistake.change(anchor)) >= min(_SOUND_AGREEMENT, _MIN_GAIN * view.agreement())


def _without_bystanders(traffic: Traffic, convention: Hypothesis) -> list[Finding]:
    """Drop from a wrong convention the anchors that were right all along."""
    site, changes = traffic.site, convention.changes(traffic.site)
    trial, wrong = traffic.changed(changes), []
    for finding, (anchor, keys) in zip(convention.findings, changes.items(), strict=True):
        table = site.anchors[anchor].model_dump() | site.anchors[anchor].calibration.model_dump()
        if trial.gain({anchor: {key: table[key] for key in keys}})[0] <= 0:
            wrong.append(finding)
    return wrong


def _unless_ambiguous(best: Finding, rivals: list[Hypothesis]) -> Finding:
    """In a symmetric layout, swapping one pair fits as well as swapping the other and turning the world round."""
    for rival in (guess.findings[0] for guess in rivals if len(guess.findings) == 1):
        if len(best.mend) == len(rival.mend) == 2 and not best.mend.keys() & rival.mend.keys():
            advice = "look at the boards, or record a survey with ground truth, which tells the two apart."
            return Finding(best.subject, f"either {best.message}, or {rival.message}", advice)
    return best


def _disagreeing(views: Mapping[int, View], agreements: Mapping[int, float]) -> Iterator[int]:
    """Yield the anchors that agree far less than the others, for no reason that could be found."""
    judged = [anchor for anchor, view in views.items() if np.count_nonzero(view.clear) >= MIN_FIXES]
    usual = float(np.median([agreements[anchor] for anchor in judged] or 0))
    for anchor in judged:
        if not views[anchor].has_directions:
            disagrees = agreements[anchor] < max(usual / 2, 0.03)
        elif views[anchor].places < MIN_PLACES:
            # In one place an echo may bend every bearing alike, so only a large error counts.
            disagrees = views[anchor].agreement(slack=2) < usual / 4
        else:
            disagrees = agreements[anchor] < max(usual / 4, 0.03)
        if disagrees:
            yield anchor


def _disagreement(traffic: Traffic, anchor: int, view: View, agreement: float) -> Finding:
    what = "bearings" if view.has_directions else "ranges"
    judge = "the ground truth" if traffic.has_truth else "the other anchors"
    advice = "check its id, its position_m, its mounting, and what stands in front of it."
    if view.has_directions and view.places < MIN_PLACES:
        advice += " With a tag in three or more places, its orientation can be checked too."
    name = traffic.site.anchor_ids[anchor]
    return Finding(what, f"the {what} of anchor {name!r} disagree with {judge} (about {agreement:.0%} agree)", advice)
