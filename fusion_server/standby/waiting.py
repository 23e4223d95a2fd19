"""Waiting until the server that holds some partitions has died, hangs or stops, and then claiming them."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.gateways.makes import GATEWAY_FILTERS
from crossfix.fusion_server.history.claim import Claim, OccupiedError
from crossfix.fusion_server.history.database import Database, describe
from crossfix.fusion_server.history.eviction import evict, has_ended
from crossfix.fusion_server.history.lease import TAKEOVER_S
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.standby.takeover import Takeover
from crossfix.fusion_server.standby.tape import Tape
from crossfix.shared.site import Site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.task import TaskRunner

log = logging.getLogger(__name__)

LOOK_S = 0.1
#: The tape rests this long between reads, so that waiting costs little.
REST_S = 0.01
#: A server whose process has ended is given only this long. It is not 0, since in a container a process may be hidden.
ENDED_S = 0.75
#: A look that comes this much after the last shows that the standby itself was held up, and may have missed signs.
HELD_UP_S = 1.0


@contextmanager
def stand_by(
    site: Site, store: Store, claim: Claim, broker: BrokerAddress, shared_files: Sequence[Path], stop: threading.Event
) -> Iterator[Takeover | None]:
    """Wait, and write nothing, until the claim is taken. Give None if `stop` is set first.

    `shared_files` are the other SQLite files that the server may have open.
    """
    tape = Tape(site, claim.partitions)
    runner = TaskRunner(tape, broker, stop, logged=True, keeps_late=True, optional=GATEWAY_FILTERS, rest_s=REST_S)
    runner.on_connection = tape.reconnected
    log.info("standing by")
    with runner:
        if is_taken := _await_turn(store.database, claim, tape, runner, shared_files, stop):
            log.warning("taking over, as no other server is at work")
        yield Takeover(tape, store, runner) if is_taken else None


def _await_turn(
    database: Database,
    claim: Claim,
    tape: Tape,
    runner: TaskRunner,
    shared_files: Sequence[Path],
    stop: threading.Event,
) -> bool:
    beats: dict[str, int] = {}
    looked_s = changed_s = time.monotonic()
    has_had_server, problem = False, None
    while not stop.wait(LOOK_S):
        try:
            rivals = claim.rivals()
            before, beats = beats, {rival.id: rival.beats for rival in rivals}
            tape.claims, has_had_server = beats, has_had_server or bool(rivals)
            if has_written := bool(beats) and beats != before:
                tape.written_s, changed_s = changed_s, time.monotonic()  # A write begins after the one before it ends.
            if has_written or time.monotonic() > looked_s + HELD_UP_S:
                tape.note_life()
            looked_s = time.monotonic()
            if rivals:
                silence_s = ENDED_S if all(map(has_ended, rivals)) else TAKEOVER_S
            else:  # It has stopped. Or else it is being started together with this one, and should come first.
                silence_s = -math.inf if has_had_server else TAKEOVER_S
            if tape.begin_takeover(silence_s):
                for rival in rivals:
                    evict(database, rival, shared_files, has_broker=runner.ready)
                claim.take(expired=beats)
                return True
            problem = None
        except OccupiedError:  # By another standby, or the server has come back.
            tape.note_life()
        except SQLAlchemyError as error:
            tape.note_life()  # The server must have time to renew its claim when the database is back.
            if problem != (problem := describe(error)):
                log.error("cannot take over while the history is not available: %s", problem)
    return False
