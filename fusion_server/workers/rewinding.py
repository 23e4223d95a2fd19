"""The moves of other workers' tags that a judge has missed, because it died and its standby had not yet taken over."""

from collections import defaultdict
from collections.abc import Sequence

from crossfix.fusion_server.history.alerts import alerts_changed_since
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.tags.records import Position, last_known
from crossfix.fusion_server.workers.moves import MoveMirror, place_of

#: This many stored positions are looked through.
MAX_POSITIONS = 200_000


def rewind(mirror: MoveMirror, store: Store, since_s: float, heard: Sequence[Position]) -> list[Position]:
    """Put the mirror's tags back where the last judge knew them to be. Return their moves since, oldest first.

    It had judged a tag up to `since_s`, or up to the last change of one of the tag's alerts if that is later. The
    moves are those in the history, and those that were `heard` on the broker.
    """
    by_tag, judged_s = mirror.latest.by_tag, defaultdict[str | None, float](lambda: since_s)
    for alert in alerts_changed_since(store.database, since_s):
        judged_s[alert["tag"]] = max(judged_s[alert["tag"]], alert["since_s"], alert["ended_s"] or 0)
    paths = defaultdict[str, list[Position]](list)
    for sample in store.positions(Filter(start_s=since_s), None, MAX_POSITIONS):
        if sample["tag"] in by_tag:
            paths[sample["tag"]].append(last_known(sample))
    for position in (each for each in heard if each["time_s"] >= since_s):
        paths[position["tag"]].append(position)
    earlier = store.last_before(paths, since_s)
    moves = []
    for tag, path in paths.items():
        path.sort(key=lambda position: position["time_s"])
        known = last_known(earlier[tag]) if tag in earlier else None
        before = known = next((each for each in reversed(path) if each["time_s"] <= judged_s[tag]), known)
        own = []
        for position in (each for each in path if each["time_s"] > judged_s[tag]):
            own += [position] * (before is None or place_of(position) != place_of(before))
            before = position
        if known:
            by_tag[tag] = known
        else:
            by_tag.pop(tag, None)
        moves += own
    return sorted(moves, key=lambda position: position["time_s"])
