"""Whether a server may act just now, by what it knows of its claim and of a standby. Times are monotonic."""

import math
import secrets
import time
from collections.abc import Callable

from crossfix.shared.transport.broker import Seat

#: A standby takes over from a server that has shown no sign of life for this long.
TAKEOVER_S = 2.5
#: So a server counts on one such sign for a little less.
HOLD_S = 2.0
#: A server whose fusion thread has taken no step for this long gives no more signs of life.
HUNG_S = 1.5
#: A standby counts as gone when the claim has been renewed this long after it was last heard.
STANDBY_GONE_S = 10.0
#: A new standby has all that is not stored once a write has begun this long after its first answer.
SETTLING_S = 2.0
SEAT_CHARACTERS = 12


class Lease:
    """A sign of life is a renewal of the claim in the database, or a ping that the standby has answered.

    A server with a standby acts only within `HOLD_S` of the start of one, so it has fallen silent before the standby
    takes over. One with none also acts while the database is away. But after a pause, in which another may have taken
    its place, it must first have tried the database. Any thread may use this.
    """

    def __init__(self) -> None:
        #: Whether another server has taken its place. That is for good.
        self.lost = False
        #: What its client ids at the broker are made from. A successor inherits it.
        self.seat_name, self._is_seated = secrets.token_hex(SEAT_CHARACTERS // 2), False
        #: Its owner may set this to a function that says whether the fusion thread has a broker to work with.
        self.has_broker: Callable[[], bool] = lambda: False
        self._renewed_s = self._answered_s = self._tried_s = self._doubted_s = -math.inf
        self._asked_s, self._stepped_s, self._first_answered_s = time.monotonic(), math.inf, math.inf

    def is_held(self) -> bool:
        """Say whether the server may write and publish."""
        now_s = time.monotonic()
        if now_s > self._asked_s + HOLD_S:  # Several threads ask all the time, so the whole process was paused.
            self._doubted_s = now_s
        self._asked_s = now_s
        if self.lost:
            return False
        is_fresh = now_s < max(self._renewed_s, self._answered_s) + HOLD_S
        return is_fresh or (not self.is_paired and self._tried_s >= self._doubted_s)

    def may_answer(self) -> bool:
        """Say whether the server takes requests. With no standby it does after a pause too, as none other would."""
        return self.is_held() or not (self.lost or self.is_paired)

    def seat(self, letter: str) -> Seat:
        """Return the seat of one of the server's connections, each of which has a letter of its own."""
        self._is_seated = True
        return Seat(f"crossfix{self.seat_name}{letter}", self.is_held)

    def inherit_seat(self, name: str) -> None:
        """Take a predecessor's client ids, unless the server has connected already."""
        self.seat_name = self.seat_name if self._is_seated else name

    @property
    def is_paired(self) -> bool:
        """Whether a standby may be waiting."""
        return self._answered_s > self._renewed_s - STANDBY_GONE_S

    @property
    def has_standby(self) -> bool:
        """Whether a standby answers just now, and has listened for long enough to lose nothing."""
        return (
            time.monotonic() < self._answered_s + TAKEOVER_S and self._renewed_s > self._first_answered_s + SETTLING_S
        )

    @property
    def is_hung(self) -> bool:
        """Whether a standby should take over though the process runs. Finding a broker may take the thread long."""
        return self.is_paired and time.monotonic() > self._stepped_s + HUNG_S and self.has_broker()

    def note_step(self) -> None:
        """Note that the fusion thread is at work."""
        self._stepped_s = time.monotonic()

    def note_renewal(self, started_s: float) -> None:
        """Note that a transaction which renewed the claim has gone through."""
        self._renewed_s = self._tried_s = started_s

    def note_failure(self, started_s: float) -> None:
        """Note that the database could not be written."""
        self._tried_s = max(self._tried_s, started_s)

    def note_answer(self, sent_s: float) -> None:
        """Note that a standby has answered the ping that was sent at some time."""
        if sent_s > self._answered_s + TAKEOVER_S:
            self._first_answered_s = sent_s
        self._answered_s = max(self._answered_s, sent_s)

    def note_claim_gone(self) -> None:
        """Note that the database no longer has the claim. With no standby, the database may have been replaced."""
        self.lost |= self.is_paired
        self._doubted_s, self._renewed_s, self._answered_s = time.monotonic(), -math.inf, -math.inf
