"""The gateways' own MQTT messages, as `mosquitto_sub -v` prints them, as a table of levels."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from crossfix.files.chunk import Chunk
from crossfix.files.tables import numbered_lines
from crossfix.fusion_server.gateways.adverts import Advert, Make
from crossfix.fusion_server.gateways.makes import MAKE_OF_ROOT
from crossfix.fusion_server.gateways.roster import GatewayRoster
from crossfix.importers.logs import BadRowCount, ImportJob, stamps_to_seconds
from crossfix.shared.errors import InputError
from crossfix.shared.reports.identities import identity_of
from crossfix.shared.transport.drops import BadMessageError

#: A topic that carries advertisements, and the start of its payload.
MESSAGE = re.compile(
    r"(?<!\S)(espresense/devices/\S+|home/[^/\s]+/BTtoMQTT/\S+|/(?:gw|mg3)/\w+/status|[Mm]eraki/v1/mr/\S+"
    r"|crossfix-scanner/\S+) (?=[\[{])"
)


def gateway_table(job: ImportJob, path: Path, count: BadRowCount) -> Chunk:
    """Make a row of each level. Like the server, it keeps only known tags: the site file's, and `--tag`."""
    known = {identity_of(tag) or tag: tag for tag in [*job.site.tags, *filter(None, [job.tag])]}
    roster, rows, stamps, strangers = GatewayRoster(job.site), [], [], Counter[str]()
    for line, stamp, name, make, advert in _adverts(path, count):
        sender = roster.sender_of(advert)
        spellings = advert.address, advert.beacon, advert.alias
        if not (tag := next((known[each] for each in spellings if each in known), sender)):
            strangers[advert.beacon or advert.address] += 1
        elif (anchor := roster.anchor_id(name)) is None:
            job.drops.count("unknown_anchor", reason=f"the site has no gateway {name[:64]!r}")
        elif math.isfinite(advert.rssi_dbm):
            clock_s = make.clock_s(advert.fields) if make.clock_s else math.nan
            rows.append((line, clock_s, tag, anchor, advert.rssi_dbm, make.mean_of_s or None))
            stamps.append(stamp)
    job.drops.count("stranger", strangers.total(), "only the tags in the site file's [tags], and --tag, are kept")
    if not rows:
        count.report()
        often = ", ".join(name for name, _ in strangers.most_common(5))
        causes = [*job.drops.reasons.values(), *[f"those heard most are {often}"] * bool(often)]
        raise InputError(f"{path}: it has no level of a known tag at a gateway of the site: {'; '.join(causes)}")
    lines, clocks_s, *others = zip(*rows, strict=True)
    columns = dict(zip(("tag", "anchor", "rssi_dbm", "mean_of_s"), map(pa.array, others), strict=True))
    columns["mean_of_s"] = columns["mean_of_s"].cast(pa.float64())
    # The logger's clock is the one that all gateways share.
    for time_s in (stamps_to_seconds(path, stamps), np.array(clocks_s)):
        if np.isfinite(time_s).mean() > 0.5:
            columns.setdefault("time_s", pa.array(time_s, from_pandas=True))
    advice = " For a tag that moves, log the times too: mosquitto_sub -F '%U %t %p'" * ("time_s" not in columns)
    job.note(f"Read as a log of gateways' MQTT messages.{advice}")
    return Chunk(path, columns, list(columns), lambda row: f"line {lines[row]}")


def _adverts(path: Path, count: BadRowCount) -> Iterator[tuple[int, str, str, Make, Advert]]:
    """Yield each advertisement's line, the text before its topic, and its gateway's name and make."""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        for number, line in numbered_lines(stream):
            if not (match := MESSAGE.search(line)):
                continue
            topic = match[1].split("/")
            make = MAKE_OF_ROOT[topic[0]]
            try:
                if name := make.gateway_of(topic):
                    for advert in make.read(topic, line[match.end() :].encode()).adverts:
                        yield number, line[: match.start()], name, make, advert
            except BadMessageError as error:
                count.skip(1, f"{path}, line {number}: {error}")
