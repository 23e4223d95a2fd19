"""Choosing the positions that the history keeps."""

from crossfix.fusion_server.history.store import Changes
from crossfix.fusion_server.records import Position


class Sampler:
    """Keeps a tag's first position, one every `sample_s`, each that changes its zones, and its last."""

    def __init__(self, sample_s: float) -> None:
        self._sample_s = sample_s
        self._stored: dict[str, Position] = {}

    def offer(self, positions: list[Position], changes: Changes) -> None:
        """Add the positions that are due to `changes`."""
        for position in positions:
            last = self._stored.get(position["tag"])
            if last is None:
                changes.presence[position["tag"]] = True
            elif abs(position["time_s"] - last["time_s"]) < self._sample_s and position["zones"] == last["zones"]:
                continue
            self._stored[position["tag"]] = position
            changes.samples.append(position)

    def sweep(self, latest: dict[str, Position], utc_s: float, changes: Changes) -> None:
        """Add the latest position of each tag that has fallen silent since its last sample."""
        for tag, position in latest.items():
            last = self._stored.get(tag)
            if last is not None and position["time_s"] > last["time_s"] and position["time_s"] + self._sample_s < utc_s:
                self._stored[tag] = position
                changes.samples.append(position)

    def forget(self, tag: str, changes: Changes) -> None:
        """Note that a tag is gone."""
        self._stored.pop(tag, None)
        changes.presence[tag] = False
