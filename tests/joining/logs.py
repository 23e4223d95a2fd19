"""Reports of a walk whose fixes are known, with counters and timing of any kind."""

from dataclasses import replace

import numpy as np

from crossfix.shared.reports import Reports

ANCHORS = 4


def ranges(site, period_s, packets=40, *, tag="t", turn_s=0.002, jitter_s=0.0, loss=0.0, first=100, seed=0):
    """Exact ranges from four anchors, `turn_s` apart, in order of time. `rssi_dbm` holds the packet's number."""
    rng = np.random.default_rng(seed)
    packet, anchor = np.divmod(np.arange(packets * ANCHORS), ANCHORS)
    truth_m = np.column_stack([4 + 2 * np.cos(packet / 9), 3 + 2 * np.sin(packet / 9), np.full(len(packet), 1.2)])
    reports = Reports.build(
        site,
        len(packet),
        tag=tag,
        sequence=(first + packet) % 65536,
        time_s=packet * period_s + anchor * turn_s + rng.uniform(0, jitter_s, len(packet)),
        anchor=anchor,
        rssi_dbm=packet,
        range_m=np.linalg.norm(truth_m - site.positions_m[anchor], axis=1),
        truth_m=truth_m,
    )
    return in_time(reports[rng.random(len(reports)) >= loss])


def in_time(*parts):
    reports = Reports.concat(parts)
    return reports[np.argsort(reports.time_s, kind="stable")]


def offset(reports, counts, anchors=(2,), from_s=0.0):
    """Put some anchors' counters ahead of the others'."""
    rows = np.isin(reports.anchor, anchors) & (reports.time_s >= from_s)
    reports.sequence[rows] = (reports.sequence[rows] + counts) % 65536
    return reports


def uncounted(reports):
    reports.sequence[:] = -1
    return reports


def recounted(reports, counter):
    """Give each row a function of its packet's number as its counter."""
    reports.sequence[:] = counter(reports.rssi_dbm.astype(int))
    return reports


def throttled(reports, every):
    """Each anchor keeps one packet in `every`, and each another. `rssi_dbm` then numbers the rounds."""
    reports = reports[reports.rssi_dbm % every == reports.anchor * every // ANCHORS]
    reports.rssi_dbm[:] //= every
    return reports


def own_counts(reports):
    """Each anchor counts the reports that it has made."""
    for anchor in range(ANCHORS):
        reports.sequence[reports.anchor == anchor] = np.arange((reports.anchor == anchor).sum())
    return reports


def one_number_a_row(reports):
    """What release 0.1.0's `import` wrote when its window was too short."""
    reports.sequence[:] = np.arange(len(reports))
    return reports


def repeated(reports, times, apart_s, anchors=range(ANCHORS)):
    """Some anchors measure several times in their turn. A fix merges each turn, so it holds the same rows."""
    again = reports[np.isin(reports.anchor, anchors)]
    return in_time(reports, *(replace(again, time_s=again.time_s + n * apart_s) for n in range(1, times)))


#: By name, functions of a site.
LOGS = {
    "shared counter, lossy": lambda site: ranges(site, 0.1, loss=0.3),
    "shared counter, jitter beyond the period": lambda site: ranges(site, 0.02, 200, jitter_s=0.09),
    "wrap": lambda site: ranges(site, 0.1, first=65520),
    "offset 12": lambda site: offset(ranges(site, 0.25), 12),
    "offset 1": lambda site: offset(ranges(site, 0.1), 1),
    "offset -1 of the first anchor": lambda site: offset(ranges(site, 0.25), -1, [0]),
    "offset -3, jitter and loss": lambda site: offset(ranges(site, 0.2, 300, jitter_s=0.04, loss=0.15), -3),
    "offset across the wrap": lambda site: offset(ranges(site, 0.05, first=65500), 30),
    "offset 30000 of two anchors": lambda site: offset(ranges(site, 1.0), 30000, [1, 2]),
    "one anchor's counter restarts": lambda site: offset(ranges(site, 0.1, 200), -170, from_s=7),
    "anchors count their own reports": lambda site: own_counts(ranges(site, 0.25, loss=0.1)),
    "restart after 5 s": lambda site: recounted(ranges(site, 0.25), lambda packet: packet % 20),
    "restart after 1 s": lambda site: recounted(ranges(site, 0.1), lambda packet: packet % 10),
    "restart after 1.5 s, lossy": lambda site: recounted(ranges(site, 0.05, 300, loss=0.3), lambda packet: packet % 30),
    "8-bit counter": lambda site: recounted(ranges(site, 0.02, 600), lambda packet: packet % 256),
    "stuck counter": lambda site: recounted(ranges(site, 0.1), lambda packet: 0),
    "no counter, 10 Hz": lambda site: uncounted(ranges(site, 0.1, jitter_s=0.004)),
    "no counter, 50 Hz, lossy": lambda site: uncounted(ranges(site, 0.02, 200, turn_s=0.001, loss=0.25)),
    "no counter, 1 Hz, wide jitter": lambda site: uncounted(ranges(site, 1.0, jitter_s=0.2)),
    "in turn": lambda site: uncounted(ranges(site, 0.512, turn_s=0.128)),
    "in turn, then a pause, lossy": lambda site: uncounted(ranges(site, 1.0, turn_s=0.12, loss=0.15)),
    "in turn, with a counter of rounds": lambda site: ranges(site, 0.512, turn_s=0.128),
    "in turn, numbered by release 0.1.0": lambda site: one_number_a_row(ranges(site, 0.512, turn_s=0.128)),
    "twice in turn": lambda site: uncounted(repeated(ranges(site, 2.0, turn_s=0.2), 2, 0.1)),
    "twice in turn, evenly": lambda site: uncounted(repeated(ranges(site, 0.8, turn_s=0.2), 2, 0.1)),
    "five times in turn, lossy": lambda site: uncounted(repeated(ranges(site, 1.5, turn_s=0.15, loss=0.1), 5, 0.02)),
    "two anchors thrice in turn": lambda site: uncounted(repeated(ranges(site, 1.5, turn_s=0.15), 3, 0.04, [0, 2])),
    "twice in turn, with a counter of rounds": lambda site: repeated(ranges(site, 2.0, turn_s=0.2), 2, 0.1),
    "twice in turn, a number a row": lambda site: one_number_a_row(repeated(ranges(site, 2.0, turn_s=0.2), 2, 0.1)),
    "throttled to 2.5 Hz": lambda site: throttled(ranges(site, 0.05, 320), 8),
    "throttled to 1 Hz": lambda site: throttled(ranges(site, 0.05, 800), 20),
    "tags of three rhythms": lambda site: in_time(
        uncounted(ranges(site, 0.05, 100, tag="fast")),
        uncounted(ranges(site, 0.8, 20, tag="slow", turn_s=0.2)),
        ranges(site, 0.1, tag="counted"),
    ),
}


def packets_of(joined):
    """List each fix as a set of (tag, packet, anchor)."""
    rows = list(zip(joined.reports.tag, joined.reports.rssi_dbm.tolist(), joined.reports.anchor.tolist(), strict=True))
    return [frozenset(rows[row] for row in np.flatnonzero(joined.fix == fix)) for fix in range(len(joined))]


def true_packets(reports):
    """What `packets_of` should give."""
    fixes = {}
    for row in zip(reports.tag, reports.rssi_dbm.tolist(), reports.anchor.tolist(), strict=True):
        fixes.setdefault(row[:2], set()).add(row)
    return set(map(frozenset, fixes.values()))
