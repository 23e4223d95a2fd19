"""Checks on a live site, in the order in which its data flows."""

import re
from collections import Counter
from collections.abc import Iterator

from crossfix.anchor_node.vendors.silabs import canonical_id
from crossfix.joining.rows import Keys, join_reports, number_fixes
from crossfix.ops.doctor.data import check_reports
from crossfix.ops.doctor.gateways import check_strangers
from crossfix.ops.doctor.joining import check_counters
from crossfix.ops.doctor.listening import Overheard, listen
from crossfix.ops.doctor.verdicts import Verdict
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import SERVER_NODE
from crossfix.survey.diagnosis.findings import listed

#: A cause of drops is a problem once it costs this share of what a node takes in.
DROP_SHARE = 0.2
#: What to try, by the cause of drops. Causes that are part of normal running are not here.
DROP_ADVICE = {
    "pattern_mismatch": "make the array's board, pattern and slot_us match antennaMode, antennaArray and slotDuration.",
    "damaged": "check the array's board and pattern against the radio's settings, then look for interference.",
    "malformed": "compare the messages with docs/guides/hardware.md; on a serial line, check --baud.",
    "no_key": "enter the tag's BTHome key in the editor's Radios panel.",
    "wrong_key": "enter the tag's BTHome key again, and check that the tag encrypts.",
    "replayed": "if a tag has had a new battery, enter its BTHome key again.",
    "oversize": "send smaller messages.",
    "stale": "publish reports without the retain flag.",
    "stale_burst": "send each report as it is measured, or give the reports a counter.",
    "backlog": "have the gateway discard what it could not send in time; if these are live, check their time_s.",
    "unusable": "send what the model takes, or run the likelihood engine: no model in the site file, and no --model.",
    "unsurveyed": "walk a tag round the site, and place the anchor with `crossfix calibrate` or in the editor.",
    "no_input": "check the cable, the device's name and its permissions, or the address in --source-broker.",
    "other_format": "check --baud, and have the anchor print +UUDF lines.",
    "other_anchor": "check which device or port this process reads, and its --id.",
    "no_sequence": "run the likelihood engine: no model in the site file, and no --model.",
    "other_counter": "make the anchors share the tag's counter, or run the likelihood engine in place of a model.",
    "other_site": "copy this site file to every node. Each takes it at once; only another name needs a restart.",
    "other_version": "install the same release on every node.",
    "shed": "give the node whose status shows the largest lag_s a faster machine, or slow the tags down.",
    "overflow": "give the node a faster machine, or fewer tags.",
    "unsent": "check the network between the node and the broker.",
    "late": "check the network, or raise spread_s and transit_s under [joining].",
    "internal_error": "report the traceback in the node's log as a fault in Crossfix.",
}
SILENCE_ADVICE = {
    "silabs": "check that a tag is on, and that the vendor's host app runs and publishes to the broker that this "
    "anchor reads, with the anchor's id as its locator id.",
    "ublox": "check that a tag is on, that --input names the right device or port, and --baud.",
    "report": "check that the hardware publishes to report/<anchor>; for a vendor's format, give --source.",
}
_SERVER = re.compile(rf"{SERVER_NODE}(-\w+)?")


def check_live(site: Site, broker: BrokerAddress, seconds: float, bundle: str | None) -> Iterator[Verdict]:
    """Listen, then judge. `bundle` is the id that every node should run; by default it is the server's."""
    try:
        heard = listen(site, broker, seconds)
    except InputError as error:
        advice = (
            "check the user name, password and rights in --broker; a deployment has an operator's login for this."
            if "refused the" in str(error) or "refused a" in str(error)
            else "start the broker, or check the host, the port and mqtt:// or mqtts:// in --broker, and any firewall."
        )
        yield Verdict("broker", str(error), advice)
        return
    yield Verdict("broker", f"connected to {broker}")
    yield from check_overheard(site, heard, bundle)


def check_overheard(site: Site, heard: Overheard, bundle: str | None = None) -> Iterator[Verdict]:
    """Judge what was heard on a site's broker."""
    running = {node: last for node, (_, last) in heard.statuses.items() if last.online}
    servers = [node for node in running if _SERVER.fullmatch(node) and node not in site.anchor_index]
    yield from _unknown_ids(site, heard, [node for node in running if node not in servers])
    for name in site.anchor_ids:
        yield from _anchor(name, heard) if name in running else [_absent(f"anchor {name}", name, site, heard)]
    nodes = {node: running[node] for node in [*servers, *site.anchor_ids] if node in running}
    yield from _versions(site, nodes, bundle)

    taken = sum(_gain(heard, node)[0] for node in nodes)
    gateways = {node: _gain(heard, node) for node, status in nodes.items() if status.pause_s is not None}
    yield from check_strangers(gateways, heard.reports)
    if heard.reports:
        reports = Reports.concat(heard.reports)
        yield from check_counters(number_fixes(site, Keys.of(reports[~reports.is_loose_level])).strays)
        yield from check_reports(site, join_reports(site, reports), reports[reports.is_level])
    elif taken > sum(count for count, _ in gateways.values()):
        yield Verdict(
            "reports",
            "the anchors send no usable copies of them",
            "let this login publish to the tap topic, and use the anchors' site file.",
        )
    if not servers:
        yield _absent("server", SERVER_NODE, site, heard)
        return
    for node in servers:
        yield from _dropping(node, heard, node, taken)
    if heard.position_messages:
        yield Verdict("server", "publishes positions")
    else:
        yield Verdict(
            "server",
            "runs, but published no position",
            "mend the problems above; a fix needs two anchors that hear one tag.",
        )


def _unknown_ids(site: Site, heard: Overheard, nodes: list[str]) -> Iterator[Verdict]:
    known = {*site.anchor_ids, *map(canonical_id, site.anchor_ids)}
    senders = dict.fromkeys(nodes, "an anchor process runs") | {
        name: "hardware sends reports" for _, name in heard.inputs
    }
    for name in sorted(senders.keys() - known)[:20]:
        advice = f"add it to [[anchors]], or correct an id there; {suggest(name[:80], site.anchor_ids)}."
        yield Verdict(f"id {name[:80]}", f"{senders[name]} under this id, which is not in the site", advice)


def _absent(subject: str, node: str, site: Site, heard: Overheard) -> Verdict:
    if node in heard.elsewhere:
        finding = f"runs with another site file, whose name is {heard.elsewhere[node][:80]!r}, not {site.name!r}"
        return Verdict(subject, finding, DROP_ADVICE["other_site"])
    if node in site.anchor_index and _may_be_gateway(site, node, heard):
        advice = "check that it publishes to this broker under this id, and that the server runs and may read it."
        if unplaced := sorted(name[:80] for name in heard.radios - {*site.anchor_ids}):
            advice += f" Heard, but not in the site: {listed('radio', unplaced)}."
        return Verdict(subject, "is not heard from", advice)
    sources = [source for source, name in heard.inputs if name in (node, canonical_id(node))]
    start = (
        "serve SITE"
        if subject == "server"
        else f"anchor SITE --id {node}" + "".join(f" --source {s}" for s in sources[:1])
    )
    finding = "is not running" + (", though its hardware sends reports" if sources else ", or cannot reach this broker")
    return Verdict(subject, finding, f"start `crossfix {start}` with this --broker, or read its log.")


def _may_be_gateway(site: Site, name: str, heard: Overheard) -> bool:
    """One that is only an id and a position is taken for a gateway if others are."""
    anchor = site.anchors[site.anchor_index[name]]
    return anchor.is_gateway or (anchor.is_bare and any(last.pause_s for _, last in heard.statuses.values()))


def _anchor(name: str, heard: Overheard) -> Iterator[Verdict]:
    subject, status = f"anchor {name}", heard.statuses[name][1]
    taken, drops = _gain(heard, name)
    if problems := list(_dropping(subject, heard, name, taken)):
        yield from problems
    elif cause := status.dropping:
        finding = f"drops every report as {cause}: {status.drop_reasons.get(cause, 'no reason given')}"
        yield Verdict(subject, finding, DROP_ADVICE.get(cause, "read its log."))
    elif taken:
        strangers = f", {drops['stranger']} of them strangers'" * bool(drops["stranger"])
        yield Verdict(subject, f"took in {taken} rows from its {status.source} source{strangers}")
    elif unread := [s for s, other in heard.inputs if other in (name, canonical_id(name)) and s != status.source]:
        finding = f"silent: its hardware sends {unread[0]} messages, but it reads the {status.source} source"
        yield Verdict(subject, finding, f"restart it with --source {unread[0]}.")
    else:
        since = "since it started" if status.silent_s is None else f"for {status.silent_s:.0f} s"
        if "no_input" in status.drop_reasons and status.silent_s is None:
            yield Verdict(subject, f"silent: {status.drop_reasons['no_input']}", DROP_ADVICE["no_input"])
        elif status.pause_s is not None and status.silent_s is not None and status.silent_s <= status.pause_s:
            yield Verdict(subject, f"is a gateway ({status.source}), which last reported {status.silent_s:.0f} s ago")
        elif status.pause_s is not None:
            advice = "check that a tag is on, and that the gateway scans: docs/guides/gateways.md."
            yield Verdict(subject, f"silent: it is online, but has had no report {since}", advice)
        else:
            advice = SILENCE_ADVICE.get(status.source or "", "read its log: a replay waits for every node, and ends.")
            yield Verdict(subject, f"silent: it runs, but has had no report {since}", advice)


def _gain(heard: Overheard, node: str) -> tuple[int, Counter[str]]:
    """Return the rows that a node took in while the doctor listened, and what it dropped."""
    first, last = heard.statuses[node]
    if last.reports < first.reports:  # It restarted.
        return last.reports, Counter(last.drops)
    return last.reports - first.reports, Counter(last.drops) - Counter(first.drops)


def _dropping(subject: str, heard: Overheard, node: str, taken: int) -> Iterator[Verdict]:
    reasons = heard.statuses[node][1].drop_reasons
    for cause, count in _gain(heard, node)[1].most_common():
        if cause in DROP_ADVICE and (count > DROP_SHARE * taken or cause == "internal_error"):
            yield Verdict(
                subject, f"dropped {count} as {cause}: {reasons.get(cause, 'no reason given')}", DROP_ADVICE[cause]
            )


def _versions(site: Site, nodes: dict[str, Status], bundle: str | None) -> Iterator[Verdict]:
    """The first node is the server, if one runs."""
    leader, expected = next(((node, status.bundle) for node, status in nodes.items()), ("", None))
    whose = "the model to run is" if bundle else f"{leader} runs"
    expected = bundle or expected
    for node, status in nodes.items():
        subject = f"anchor {node}" if node in site.anchor_index else node
        if status.refusal:
            finding = f"refused its new site file or model, and runs the old one: {status.refusal}"
            yield Verdict(subject, finding, "mend the file; the node takes it as soon as it is saved.")
        elif difference := _difference(site, node, status):
            yield Verdict(subject, f"runs another site file: {difference}", DROP_ADVICE["other_site"])
        if status.bundle != expected and status.pause_s is None:
            theirs, ours = (f"bundle {name}" if name else "no bundle" for name in (status.bundle, expected))
            yield Verdict(
                subject, f"runs {theirs}, but {whose} {ours}", "give every node the same site file and --model."
            )


def _difference(site: Site, node: str, status: Status) -> str | None:
    """Say how a node's site differs from this one, if it does in anything that the node uses."""
    is_anchor = node in site.anchor_index
    if is_anchor and status.setup != site.setup_id(site.anchor_index[node]):
        return "its array or [joining] partitions differ from this one's"
    if (status.bundle or not is_anchor) and status.geometry != site.geometry_id:
        return "its anchors' poses, arrays or calibration differ from this one's"
    if not is_anchor and status.revision != site.revision:
        return f"its revision is {status.revision}, and this one's is {site.revision}"
    return None
