"""Choosing the positions that the history keeps."""

from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.outputs import News
from crossfix.fusion_server.tags.records import Position, Sample

#: Tags that have fallen silent are looked for this often.
SWEEP_S = 0.25


class HistorySampler:
    """Keeps a tag's first position, one every `sample_s`, each with new zones, floor or `inside`, and its last."""

    def __init__(self) -> None:
        self._stored: dict[str, Position] = {}
        #: Each tag's newest position, if that has not been stored.
        self._passed_over: dict[str, Position] = {}
        self._swept_s = 0.0

    def changes(self, news: News, sample_s: float) -> Changes:
        """Return what is to be stored of some news."""
        changes, stored, passed_over = Changes(events=list(news.events)), self._stored, self._passed_over
        changes.telemetry += news.telemetry
        changes.presses += news.presses
        for tag in news.resumed:  # Its last position before the gap is where its visits end.
            if stored.pop(tag, None) and tag in passed_over:
                changes.samples.append(passed_over.pop(tag))
        for position in news.positions:
            tag, time_s = position["tag"], position["time_s"]
            if (last := stored.get(tag)) is None:
                changes.presence[tag] = True
                if tag in news.resumed:
                    changes.resumed.append(position)
            elif (
                abs(time_s - last["time_s"]) < sample_s
                and position["zones"] == last["zones"]
                and position["floor"] == last["floor"]
                and position["inside"] == last["inside"]
            ):
                if time_s > passed_over.get(tag, last)["time_s"]:
                    passed_over[tag] = position
                continue
            if last is None or _place(position) != _place(last):
                changes.moved.append(position)
            stored[tag] = position
            passed_over.pop(tag, None)
            changes.samples.append(position)
        lost = [event["tag"] for event in news.events if event["type"] == "lost"]
        changes.samples += [passed_over[tag] for tag in lost if tag in passed_over]
        for tag in (*lost, *news.forgotten):
            stored.pop(tag, None)
            passed_over.pop(tag, None)
            changes.presence[tag] = False
        if abs(news.utc_s - self._swept_s) >= SWEEP_S:
            self._swept_s = news.utc_s
            changes.samples += self.last_positions(news.utc_s - sample_s)
        return changes

    def last_positions(self, before_s: float) -> list[Sample]:
        """Return the last position of each tag that has been silent since some time, unless it is stored already."""
        due = [position for position in self._passed_over.values() if position["time_s"] < before_s]
        for position in due:
            self._stored[position["tag"]] = self._passed_over.pop(position["tag"])
        return list(due)


def _place(position: Position) -> tuple[object, ...]:
    return position["zones"], position["floor"], position["inside"]
