"""The composition root: the one place where a server's parts are chosen, built and joined."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.accounts.directory import Directory
from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.alerts.desk import AlertDesk
from crossfix.fusion_server.alerts.judge import Judge
from crossfix.fusion_server.anchors.bearings import bearing_residuals_deg
from crossfix.fusion_server.anchors.checks import LiveChecks
from crossfix.fusion_server.anchors.health import AnchorWatch
from crossfix.fusion_server.assets.keeper import AssetKeeper
from crossfix.fusion_server.assets.last_seen import RememberedLastSeen, StoredLastSeen
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.audit.trail import Trail
from crossfix.fusion_server.fusing.joins import Joins
from crossfix.fusion_server.fusing.node import FusionNode
from crossfix.fusion_server.fusing.overload import Overload
from crossfix.fusion_server.fusing.recent import Recent
from crossfix.fusion_server.gateways.keys import KeyRing
from crossfix.fusion_server.gateways.reader import GatewayReader
from crossfix.fusion_server.history.database import describe
from crossfix.fusion_server.history.memory import MemoryDatabase
from crossfix.fusion_server.history.schema import presses
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.history.telemetry import last_telemetry, newest_rows
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.learning.keeper import KnowledgeKeeper
from crossfix.fusion_server.learning.live import LiveLearning
from crossfix.fusion_server.learning.metrics import learning_metrics
from crossfix.fusion_server.outputs import Output
from crossfix.fusion_server.outputs.dispatch import Dispatch
from crossfix.fusion_server.outputs.mqtt import MqttOutput
from crossfix.fusion_server.reports.keeper import TotalsKeeper
from crossfix.fusion_server.tags.event_log import EventLog, SharedEventLog
from crossfix.fusion_server.tags.follower import Follower
from crossfix.fusion_server.tags.heard import HeardTags
from crossfix.fusion_server.tags.inspection import Inspections
from crossfix.fusion_server.tags.records import Position, last_known
from crossfix.fusion_server.tags.spellings import Spellings
from crossfix.fusion_server.tags.stores import TagStores
from crossfix.fusion_server.telemetry.desk import MAX_RECENT, TelemetryDesk
from crossfix.fusion_server.telemetry.inbox import TelemetryInbox
from crossfix.fusion_server.view import ServerView
from crossfix.fusion_server.workers.rewinding import rewind
from crossfix.fusion_server.workers.team import Team
from crossfix.fusion_server.workers.worker import Worker
from crossfix.locating.engine import Engine
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.topics import Topics

log = logging.getLogger(__name__)

#: At a start, this many tags' rhythms are read from the history, at a query each. The others' are learnt anew.
MAX_RHYTHMS_RESTORED = 5000
#: A takeover has time only for those of the tags that have been silent longest.
MAX_RHYTHMS_TAKEN_OVER = 200


class Server(NamedTuple):
    """The `node` is for the fusion thread, and the `view` for all others."""

    node: FusionNode
    view: ServerView


def assemble(
    site: Site,
    engine: Engine,
    drops: Drops,
    history: HistoryWriter | None = None,
    partitions: Sequence[int] | None = None,
    utc_s: Callable[[], float] = time.time,
    *,
    takes_over: bool = False,
    heard_moves: Sequence[Position] = (),
) -> Server:
    """Build a server, and take up what its history holds. Given only some of the partitions, it is one of several.

    One that `takes_over` is about to be given all that came from `utc_s()` on, but for the `heard_moves`.
    """
    store, topics = history.store if history else None, Topics(site.name)
    assets, stores = Registry(site.tags), TagStores()
    keeper = AssetKeeper(assets, store.database if store else None, utc_s)
    follower, heard, recent = Follower(site, assets, drops, utc_s()), HeardTags(assets), Recent()

    team, events = Team(follower.latest), None
    if partitions is not None and len(partitions) < site.joining.partitions:
        team = Worker(site, partitions, follower.latest, assets, store, stores.forgotten, drops, utc_s)
        events = SharedEventLog(history, assets, stores.forgotten) if history else None
    rhythms = MAX_RHYTHMS_TAKEN_OVER if takes_over else MAX_RHYTHMS_RESTORED
    last_event_id = _restore(store, team, follower, rhythms) if store else 0
    event_log = events or EventLog(store, assets, max(last_event_id, int(utc_s() * 1e6)))

    knowledge = KnowledgeKeeper(site, engine, store.database if store else None, fits=team.leads)
    learning = LiveLearning(knowledge, utc_s)
    overload, checks = Overload(site.tracking, drops, leads=team.leads), LiveChecks(site, engine, learning.learned)
    spellings = Spellings(lambda: assets.by_tag)
    joins = Joins(checks.trusted, drops, overload, spellings.respelt)
    anchors = AnchorWatch(site, joins.bundle_id, checks)

    last_seen = StoredLastSeen(store.database) if store else RememberedLastSeen(assets)
    inbox = TelemetryInbox(topics, team, assets, last_seen.of, drops, utc_s)
    telemetry = TelemetryDesk(inbox, assets, stores.forgotten, drops)

    book = AlertBook(drops, assets)
    missed = _missed_moves(store, team, utc_s(), heard_moves) if store and takes_over else []
    judge = Judge(book, site, anchors, team, assets, telemetry.latest, utc_s()) if team.leads else None
    if store:  # Not before the judge is made, or it would raise again the alerts that the desk is about to take up.
        _restore_telemetry(store, site, telemetry, utc_s())
    alerts = AlertDesk(book, judge, history, stores.forgotten, utc_s())
    if judge and team.mirror:
        team.mirror.latest.by_tag.update((position["tag"], position) for position in missed)
        judge.tags.follow(missed, utc_s())
    if judge and takes_over:
        judge.took_over_s = utc_s()

    outputs = [MqttOutput(topics), *([last_seen] if isinstance(last_seen, Output) else [])]
    dispatch = Dispatch(event_log, book, history, outputs)

    keys = KeyRing(store.database if store else None)
    spellings.restore(follower.latest.by_tag)
    inbox.id_of = spellings.of
    gateways = GatewayReader(site, lambda: assets.by_tag, keys, drops, leads=team.leads)

    # Every part that holds anything under a tag's id. The dispatch tells the outputs, and the history among them.
    stores.register(overload, joins, learning, checks, follower, heard, recent, team, event_log, book, dispatch)
    stores.register(telemetry, inspections := Inspections())
    stores.register(spellings, gateways)
    if judge:
        stores.register(judge.tags)
        judge.refusals = gateways.refusals

    database = store.database if store else MemoryDatabase()
    accounts, audit = Directory(database), Trail(database, history.beside if history else None)
    if history:
        accounts.follow(history.beside)

    totals_keeper = TotalsKeeper(history, utc_s) if history and team.leads else None
    if totals_keeper:
        totals_keeper.start()

    def close() -> None:
        if totals_keeper:
            totals_keeper.close()
        for part in (keys, accounts, keeper, inbox, learning, checks, dispatch):
            part.close()

    node = FusionNode(
        site,
        engine,
        drops,
        utc_s,
        team=team,
        anchors=anchors,
        learning=learning,
        checks=checks,
        overload=overload,
        joins=joins,
        gateways=gateways,
        assets=assets,
        _follower=follower,
        heard=heard,
        recent=recent,
        inspections=inspections,
        telemetry=telemetry,
        alerts=alerts,
        stores=stores,
        history=history,
        dispatch=dispatch,
        close=close,
    )
    view = ServerView(
        node,
        topics,
        drops,
        utc_s,
        metrics=[node.collect, dispatch.collect, lambda: learning_metrics(learning.learned)],
        anchors=anchors,
        bearing_residuals_deg=lambda: bearing_residuals_deg(
            checks.trusted.site, checks.trusted.posed_engine, recent, checks, utc_s()
        ),
        gateways=gateways,
        learning=knowledge,
        team=team,
        heard=heard.by_tag,
        recent=recent,
        inspections=inspections,
        last_seen=last_seen,
        events=event_log,
        telemetry=telemetry,
        alerts=alerts,
        alert_book=book,
        history=history,
        assets=assets,
        asset_keeper=keeper,
        accounts=accounts,
        audit=audit,
        forgotten=stores.forgotten,
        request_deletion=stores.request_deletion,
    )
    return Server(node, view)


def _restore(store: Store, team: Team, follower: Follower, rhythms: int) -> int:
    """Take up this server's tags of the last run, and return that run's last event's id."""
    try:
        stored, last_id = store.last_known(), store.last_event_id()
        known = [last_known(each) for each in compress(stored, team.owns([each["tag"] for each in stored]))]
        quietest = sorted(known, key=lambda position: position["time_s"])[:rhythms]
        earlier = {each["tag"]: _before(store, each) for each in quietest}
    except SQLAlchemyError as error:
        log.error("starting without the last known positions, as the history cannot be read: %s", describe(error))
        return 0
    follower.restore(known, earlier)
    return last_id


def _missed_moves(store: Store, team: Team, since_s: float, heard: Sequence[Position]) -> list[Position]:
    """Return the moves of other workers' tags that the last judge has not seen, and take them back in the mirror."""
    with suppress(SQLAlchemyError):  # `_restore` has told of a failure.
        return rewind(team.mirror, store, since_s, heard) if team.mirror else []
    return []


def _restore_telemetry(store: Store, site: Site, desk: TelemetryDesk, utc_s: float) -> None:
    """Take up each tag's last telemetry, and the presses of the last hour, of which a copy may still be under way."""
    with suppress(SQLAlchemyError), store.database.reading() as connection:  # `_restore` has told of a failure.
        recent = newest_rows(connection, presses, [presses.c.time_s > utc_s - 3600], None, MAX_RECENT)
        desk.restore(site, last_telemetry(connection), reversed(recent))


def _before(store: Store, position: Position) -> list[Position]:
    """Read the few positions of a tag that came before one, the oldest first."""
    wanted = Filter(position["tag"], end_s=position["time_s"])
    return [last_known(sample) for sample in store.positions(wanted, None, 3, newest_first=True)][::-1]
