"""Checks on gateways: what they hear on a live site, and their levels, live or recorded."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from crossfix.ops.doctor.verdicts import Verdict
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.reports.reports import ANCHOR_TAG
from crossfix.shared.site import Site
from crossfix.survey.diagnosis.gateways import GatewayPlaces, odd_levels, resting_gateways
from crossfix.survey.diagnosis.reach import lone_anchors

ENROL = (
    "switch a tag on, and enrol it: hold it against a gateway and choose it under Near in the editor, or list its "
    "address under [tags]."
)


def check_levels(site: Site, reported: Reports, joined: Joined) -> Iterator[Verdict]:
    """Check rows with only a level, as they were reported and as uncalibrated fixes."""
    if faults := [*odd_levels(site, reported)]:
        yield from map(Verdict.of, faults)  # Nothing else can be judged until they are mended.
        return
    places = GatewayPlaces(site, joined)
    faults = [*resting_gateways(site, reported), *lone_anchors(site, joined), *places.findings()]
    yield from map(Verdict.of, faults)
    if not faults:
        heard = len(np.unique(joined.reports.anchor))
        finding = f"{places.judged} of {heard} gateways heard tags in enough places to be judged, and none is astray"
        yield Verdict("levels", finding)


def check_strangers(gains: Mapping[str, tuple[int, Counter[str]]], reported: list[Reports]) -> Iterator[Verdict]:
    """`gains` holds, by live gateway, what it took in and dropped. `reported` is what all anchors passed on."""
    levelless = {name: drops["no_level"] for name, (_, drops) in gains.items() if drops["no_level"]}
    passed_on = [reports for reports in reported if reports.is_level.any()]
    has_tags = any(not tag.startswith(ANCHOR_TAG) for reports in passed_on for tag in set(reports.tag.tolist()))
    for name, count in levelless.items():
        taken, drops = gains[name]
        if 2 * count > taken - drops["stranger"]:
            finding = f"gave no level between -127 and 0 dBm in {count} reports of known tags"
            yield Verdict(f"anchor {name}", finding, "have it send each report's RSSI, in dBm with its minus sign.")
    strangers = sum(drops["stranger"] for _, drops in gains.values())
    # Beside anchors that hear tags, a wing of gateways may well be empty.
    if strangers and not (has_tags or levelless or len(passed_on) < len(reported)):
        yield Verdict("tags", f"the gateways gave {strangers} reports, and none was of a known tag", ENROL)
