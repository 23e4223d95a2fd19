"""Telling the worker that judges the alerts just enough of the other workers' tags.

Rules look only at a tag's zones, at whether it is inside or settling, and at its silence. So a worker sends a position
only when one of those changes, or when a tag that a rule on motion is about has moved. Its messages are numbered. If
the judge misses one, it says so in its status, and is sent all.
"""

import math
import secrets
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import orjson
from pydantic import BaseModel

from crossfix.fusion_server.tags.latest import LatestPositions
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.workers.asking import in_parts
from crossfix.locating.zones import Names
from crossfix.shared.site import Site
from crossfix.shared.transport.topics import partition_of

#: All tags are sent at most this often, since the judge goes on asking until they have come.
RESEND_S = 2.0
#: For the rules on motion a tag is sent when its place or its velocity has changed by this much, or it grows stale.
STEP_M, STEP_M_S = 0.1, 0.1


class Moves(BaseModel):
    """The payload of `moves/<worker>`."""

    number: int
    #: Whether it is the first of the messages that hold all of the worker's tags.
    begins_all: bool
    positions: list[Position]
    #: The tags whose last position this is, for now. Any other has been heard since the position that was last sent.
    quiet: list[str] = []
    lost: list[str] = []
    #: In the last of the messages that hold all tags, their ids and the partitions that they are all of.
    present: list[str] | None = None
    partitions: list[int] | None = None


class MoveLog:
    """A worker's side. Use it from the fusion thread. Times are UTC."""

    def __init__(self, partitions: list[int]) -> None:
        self._partitions = partitions
        self._number = secrets.randbits(48)  # So that a restart looks like a missed message.
        self._told: dict[str, Position] = {}
        self._newest: dict[str, Position] = {}
        self._quiet: set[str] = set()
        self._untold: list[Position] = []
        self._all_sent_s = -math.inf

    def follow(self, positions: Iterable[Position]) -> None:
        """Take new positions."""
        told, newest, quiet = self._told, self._newest, self._quiet
        for position in positions:
            before, newest[tag] = told.get(tag := position["tag"]), position
            resumes = before is None or tag in quiet or "restored" in before
            if resumes or place_of(told[tag]) != place_of(position):
                quiet.discard(tag)
                told[tag] = position
                self._untold.append(position)

    def follow_motion(self, positions: Iterable[Position], stale_s: float) -> None:
        """Take the latest positions of the tags whose every move counts."""
        for position in positions:
            told = self._told.get(position["tag"])
            if told and _has_moved(told, position, stale_s):
                self._told[position["tag"]] = position
                self._untold.append(position)

    def forget(self, tag: str) -> None:
        """Drop a tag that was deleted."""
        self._told.pop(tag, None)
        self._newest.pop(tag, None)
        self._quiet.discard(tag)
        self._untold = [position for position in self._untold if position["tag"] != tag]

    def payloads(
        self, latest: Mapping[str, Position], quiet_s: float, utc_s: float, *, missed: bool
    ) -> Iterator[bytes]:
        """Give what is new. A tag counts as quiet after `quiet_s`, and `missed` says that the judge wants all."""
        if everything := missed and abs(utc_s - self._all_sent_s) >= RESEND_S:
            self._all_sent_s, self._quiet = utc_s, set()
            self._told, self._newest = self._told | {**latest}, self._newest | {**latest}
            self._untold += latest.values()
        lost = [*(self._told.keys() - latest.keys())]
        silent = (tag for tag, position in latest.items() if position["time_s"] <= utc_s - quiet_s)
        # A position from the history says nothing of when its tag was last heard.
        quiet = [tag for tag in silent if tag not in self._quiet and "restored" not in latest[tag]]
        self._quiet.update(quiet)
        parts = in_parts([*self._untold, *map(latest.__getitem__, quiet), *map(self._newest.__getitem__, lost)])
        self._untold = []
        for tag in lost:
            self.forget(tag)
        for index, part in enumerate(parts):
            self._number += 1
            moves = {"number": self._number, "begins_all": everything and index == 0, "positions": part}
            if index == len(parts) - 1:
                moves |= {"quiet": quiet, "lost": lost}
                moves |= {"present": [*latest], "partitions": self._partitions} if everything else {}
            yield orjson.dumps(moves)


def _has_moved(told: Position, now: Position, stale_s: float) -> bool:
    return (
        abs(now["time_s"] - told["time_s"]) >= stale_s / 2
        or math.hypot(now["x_m"] - told["x_m"], now["y_m"] - told["y_m"]) >= STEP_M
        or math.hypot(now["vx_m_s"] - told["vx_m_s"], now["vy_m_s"] - told["vy_m_s"]) >= STEP_M_S
        or now["floor"] != told["floor"]
    )


def place_of(position: Position) -> tuple[Names, bool, bool]:
    """Return all that most rules look at of a position."""
    return position["zones"], position["inside"], "settling" in position


class MoveMirror:
    """The judge's side. The tags of a worker that is down stay as they were, so nothing is concluded about them.

    `known` are the stored positions. Where the tags turn out to be elsewhere, they have moved while the judge was down,
    unless it is the rules that are new (`rules_are_new`).
    """

    def __init__(self, site: Site, known: list[Position], utc_s: float, *, rules_are_new: bool) -> None:
        self._rules_are_new = rules_are_new
        #: With new rules, the workers that have sent all their tags. Each calls for a fresh start of the rules.
        self.introduced: set[str] = set()
        self._partitions = site.joining.partitions
        #: The other workers' tags, each as it was last sent.
        self.latest = LatestPositions(site, utc_s)
        self.latest.by_tag.update((position["tag"], position) for position in known)
        #: Those of them that may have been heard since.
        self.talking = set(self.latest.by_tag)
        #: By each worker of which no message has been missed, the number of its last.
        self.numbers: dict[str, int] = {}

    def take(self, worker: str, moves: Moves) -> list[Position]:
        """Take a message, and return the positions that count as moves."""
        introduces = self._rules_are_new and worker not in self.introduced
        if introduces and moves.present is not None:
            self.introduced.add(worker)
        if moves.begins_all or self.numbers.get(worker) == moves.number - 1:
            self.numbers[worker] = moves.number
        else:
            self.numbers.pop(worker, None)
        by_tag, lost = self.latest.by_tag, moves.lost
        by_tag.update((position["tag"], position) for position in moves.positions)
        self.talking.update(position["tag"] for position in moves.positions)
        self.talking.difference_update(moves.quiet)
        if moves.present is not None:
            absent = np.array([*(by_tag.keys() - moves.present)], object)
            lost = lost + absent[np.isin(partition_of(absent, self._partitions), moves.partitions or [])].tolist()
        for tag in lost:
            self.forget(tag)
        return [] if introduces else moves.positions

    def forget(self, tag: str) -> None:
        """Drop a tag."""
        self.latest.remove(tag)
        self.talking.discard(tag)
