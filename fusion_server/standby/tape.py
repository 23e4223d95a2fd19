"""What a standby hears while it waits: the last seconds of the server's input and output, and its signs of life."""

import math
import threading
import time
from collections import deque
from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

from crossfix.fusion_server.gateways.makes import GATEWAY_FILTERS
from crossfix.fusion_server.standby.pings import read_ping
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.topics import Topics, worker_name

#: What came this long before a server's last write began may not have been in it.
UNSTORED_S = 1.0
#: This much more is kept from before that, to tell a new press from one that its tag is still repeating.
LEAD_IN_S = 6.0
MAX_TAPE_S, MAX_TAPE_BYTES = 60.0, 128 << 20
#: The tape's thread is waited for this long.
MAX_STEP_S = 5.0
#: A step that comes this long after the last was held up. What has waited at the broker is spread over that time.
LATE_STEP_S = 0.3
#: Messages that come within this time are played back together.
FRAME_S = 0.04
#: What a message takes in memory besides its payload.
_OVERHEAD_BYTES = 200


class Frame(NamedTuple):
    """Messages, and when the first of them came."""

    now_s: float
    messages: list[Message]


class Tape:
    """A `Task`. Another thread may use the other methods. Times are monotonic."""

    def __init__(self, site: Site, partitions: Sequence[int]) -> None:
        topics, name = Topics(site.name), worker_name(list(partitions))
        self._status, self._pings, self._answers = (topics.of(kind, name) for kind in ("status", "lease", "standby"))
        self._moves = topics.of("moves").removesuffix("+")
        batches = product(("latent", "measurement"), partitions)
        self.subscriptions = [self._pings, topics.of("status"), topics.of("telemetry"), topics.forget, topics.events]
        self.subscriptions += [topics.of(kind, partition=partition) for kind, partition in batches]
        if 0 in partitions:
            self.subscriptions += [topics.alerts, topics.presses, *map(topics.of, ("payloads", "moves"))]
            self.subscriptions += GATEWAY_FILTERS
        #: The ids of the claims whose pings are answered.
        self.claims: Collection[str] = ()
        #: A time before the server began its last write, and when its fusion thread was last heard.
        self.written_s = self.working_s = time.monotonic()
        #: No message has been missed since then.
        self.whole_since_s = math.inf
        self.has_heard_server = False
        self._alive_s, self._taking_over = self.written_s, False
        self._stepped = threading.Event()
        self._frames: deque[Frame] = deque()
        #: What has come since the last step that was on time, and the times of that step and of the latest.
        self._late: list[Message] = []
        self._prompt_s = self._stepped_s = math.inf
        self._bytes, self._lock = 0, threading.Lock()

    @property
    def unstored_since_s(self) -> float:
        """From when on the server may not have stored what it made of its input."""
        return max(min(self.written_s, self.working_s) - UNSTORED_S, time.monotonic() - MAX_TAPE_S)

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Keep what has come, and answer pings."""
        answers, fresh = [], [message for message in messages if not message.retain]
        with self._lock:
            for message in [] if self._taking_over else fresh:
                if self._is_heartbeat(message):
                    self._alive_s, self.has_heard_server = now_s, True
                elif message.topic == self._pings and (ping := read_ping(message)) and ping.claim in self.claims:
                    self._alive_s, self.has_heard_server = now_s, True
                    answers.append(message._replace(topic=self._answers))
            is_late, was_late = now_s > self._stepped_s + LATE_STEP_S, self._stepped_s > self._prompt_s
            self._stepped_s = now_s
            if is_late or was_late:  # The step after a late one may bring the rest of what has waited.
                self._late += fresh
            elif fresh:
                self._keep(fresh, now_s)
            if not is_late or _size(self._late) > MAX_TAPE_BYTES:
                self._spread_late()
        self._stepped.set()
        return answers

    def reconnected(self) -> None:
        """Note that messages may have been missed up to now."""
        self.whole_since_s = time.monotonic()

    def note_life(self) -> None:
        """Note a sign of life of the server, or a time in which none could have been seen."""
        with self._lock:
            self._alive_s, self._taking_over = time.monotonic(), False

    def begin_takeover(self, silence_s: float) -> bool:
        """If the server has been silent for so long, answer it no more. Say whether that is so."""
        with self._lock:
            self._taking_over = self._taking_over or time.monotonic() >= self._alive_s + silence_s
            return self._taking_over

    def take(self) -> list[Frame]:
        """Return what has been kept since the last call."""
        with self._lock:
            self._spread_late()
            frames, self._frames, self._bytes = list(self._frames), deque(), 0
        return frames

    def catch_up(self) -> None:
        """Wait until what the broker has sent by now is on the tape. The step that is under way may not have it."""
        for _ in range(2):
            self._stepped.clear()
            self._stepped.wait(MAX_STEP_S)

    def take_moves(self) -> list[Message]:
        """Take out what the other workers have told the judge so far."""
        with self._lock:
            moves = [each for frame in self._frames for each in frame.messages if each.topic.startswith(self._moves)]
            for frame in self._frames if moves else ():
                frame.messages[:] = [each for each in frame.messages if not each.topic.startswith(self._moves)]
        return moves

    def _is_heartbeat(self, message: Message) -> bool:
        return message.topic == self._status and b'"online":true' in message.payload

    def _spread_late(self) -> None:
        """Keep late messages as if they had come at an even pace. At one instant, a walk would be a single place."""
        late, span_s = self._late, self._stepped_s - self._prompt_s
        parts = min(len(late), math.ceil(span_s / FRAME_S)) if late else 0
        for part in range(parts):
            share = late[len(late) * part // parts : len(late) * (part + 1) // parts]
            self._keep(share, self._prompt_s + span_s * (part + 1) / parts)
        self._late, self._prompt_s = [], self._stepped_s

    def _keep(self, messages: list[Message], now_s: float) -> None:
        frames = self._frames
        if not self._taking_over and any(map(self._is_heartbeat, messages)):
            self.working_s = now_s
        if not frames or now_s >= frames[-1].now_s + FRAME_S:
            frames.append(Frame(now_s, []))
        frames[-1].messages.extend(messages)
        self._bytes += _size(messages)
        needed_s = self.unstored_since_s - LEAD_IN_S
        while frames and (self._bytes > MAX_TAPE_BYTES or frames[0].now_s < needed_s):
            dropped = frames.popleft()
            self._bytes -= _size(dropped.messages)
            self.whole_since_s = max(self.whole_since_s, dropped.now_s + FRAME_S)


def _size(messages: list[Message]) -> int:
    return sum(len(message.payload) for message in messages) + _OVERHEAD_BYTES * len(messages)
