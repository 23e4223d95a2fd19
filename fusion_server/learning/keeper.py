"""Holding what a site has learned, and keeping it in step with the history's database."""

import logging
import threading
from typing import NamedTuple

from crossfix.fusion_server.history.database import Database
from crossfix.fusion_server.history.learning import learning_row, read_learning, read_stamp, write_learning
from crossfix.fusion_server.history.polling import poll, unless_away
from crossfix.fusion_server.learning.knowledge import Knowledge
from crossfix.locating.engine import Engine
from crossfix.shared.site import Site
from crossfix.survey.learning.sample import TrafficSample

log = logging.getLogger(__name__)

#: A server learns of another's fit or reset within this time.
POLL_S = 2.0


class Standing(NamedTuple):
    """A revision of the site, its engine, and what is known under it."""

    site: Site
    engine: Engine
    knowledge: Knowledge
    #: It rises when the knowledge changes other than by a fit of this server's, so the sample must be taken from there.
    start: int = 0

    @property
    def posed_engine(self) -> Engine:
        """The engine with the poses and the error model that were learned."""
        return self.engine.posed(self.knowledge.learned).under(self.knowledge.learned.error_model)


class KnowledgeKeeper:
    """Safe to use from any thread. With no database, what is learned lasts until the server stops.

    Of servers that share a site, one `fits` and stores. The others take up what it has stored, and any may reset.
    """

    def __init__(self, site: Site, engine: Engine, database: Database | None, *, fits: bool) -> None:
        #: It is replaced and never changed.
        self.standing = Standing(site, engine, Knowledge.blank(engine.site))
        self.fits, self._database = fits, database
        #: What the database is known to hold, and its stamp. It may be of another revision of the site.
        self._stored: Knowledge | None = None
        self._stamp: int | None = None
        # The fusion thread takes `_changing`, so that is never held while the database is waited for.
        self._changing, self._storing, self._stop = threading.Lock(), threading.Lock(), threading.Event()
        if database:
            poll("knowledge", self.synchronise, POLL_S, database, self._stop)

    def reconfigure(self, site: Site, engine: Engine) -> None:
        """Take another revision."""
        with self._changing:
            # Servers change their revisions one after another, so what is stored may have been waiting for this one.
            self._stand(site, engine, (not self.fits and self._stored) or self.standing.knowledge)

    def take_up(self, before: Knowledge, after: Knowledge) -> bool:
        """Replace the knowledge, unless it has changed since it was `before`. Say if it was replaced."""
        if self.standing.knowledge is before:
            self.standing.engine.posed(after.learned)  # Done here, it does not hold up the fusion thread.
        with self._changing:
            if is_current := self.standing.knowledge is before:
                self.standing = self.standing._replace(knowledge=after)
        return is_current

    def reset(self) -> None:
        """Drop all that was learned, for every server. If the database is away, this raises and changes nothing."""
        with self._storing:
            blank = Knowledge.blank(self.standing.engine.site)
            if self._database:
                self._store(self._database, blank, force=True)
            with self._changing:
                self._stand(self.standing.site, self.standing.engine, blank)
        log.info("what the site had learned has been reset")

    def synchronise(self) -> None:
        """Take up what another server has stored, or else store what this one has learned since."""
        if self._database is None or self._database.closed:
            return
        with unless_away(), self._storing:
            stamp, knowledge = self._load(self._database), self.standing.knowledge
            if self.fits and (knowledge is not self._stored if stamp is not None else knowledge.sample):
                self._store(self._database, knowledge)

    def close(self) -> None:
        """Stop looking for other servers' changes."""
        self._stop.set()

    def _stand(self, site: Site, engine: Engine, knowledge: Knowledge) -> None:
        knowledge = knowledge.under(engine.site) if engine.takes_corrections else Knowledge.blank(engine.site)
        self.standing = Standing(
            site, engine, knowledge, self.standing.start + (knowledge is not self.standing.knowledge)
        )

    def _load(self, database: Database) -> int | None:
        """Take up the stored row if it is new, and return its stamp."""
        with database.reading() as connection:
            if (stamp := read_stamp(connection)) in (None, self._stamp):
                return stamp
            try:
                values, sample = read_learning(connection, with_sample=self.fits)
                found = Knowledge.from_json(values, sample and TrafficSample.from_json(sample))
            except ValueError as error:
                cause = " ".join(str(error).split())
                log.warning("the site learns anew, as what %s holds of it is damaged: %.200s", database.name, cause)
                self._stamp = stamp
                return stamp
        engine = self.standing.engine
        engine.posed(found.under(engine.site).learned)  # Done here, it does not hold up the fusion thread.
        with self._changing:
            self._stored, self._stamp = found, stamp
            self._stand(self.standing.site, self.standing.engine, found)
        return stamp

    def _store(self, database: Database, knowledge: Knowledge, *, force: bool = False) -> None:
        row = learning_row(knowledge.to_json(), knowledge.sample.to_json() if knowledge.sample else None)
        with database.writing() as connection:
            is_stored = write_learning(connection, row, over=self._stamp, force=force)
        if is_stored:
            self._stored, self._stamp = knowledge, row["stamp"]
