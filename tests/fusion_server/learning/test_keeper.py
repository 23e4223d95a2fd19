"""What was learned, in a history that several servers share."""

import pytest
import sqlalchemy as sa

from crossfix.fusion_server.history.backup import back_up
from crossfix.fusion_server.history.database import Database
from crossfix.fusion_server.history.schema import learning
from crossfix.fusion_server.learning.keeper import KnowledgeKeeper
from crossfix.locating.engines import open_engine
from crossfix.survey.edits import with_anchors
from tests.fusion_server.learning.test_knowledge import CORRECTIONS, KNOWN, SITE


@pytest.fixture
def start():
    opened = []

    def start(location, site=SITE, *, fits=True):
        opened.append(database := Database(location))
        opened.append(keeper := KnowledgeKeeper(site, open_engine(site), database, fits=fits))
        return keeper

    yield start
    for each in reversed(opened):
        each.close()


def learn(keeper):
    assert keeper.take_up(keeper.standing.knowledge, KNOWN)
    keeper.synchronise()


def corrections(keeper):
    keeper.synchronise()
    return keeper.standing.knowledge.learned.corrections


def test_it_reaches_other_workers_a_later_run_and_a_backup(start, location, tmp_path):
    leader, worker = start(location), start(location, fits=False)
    learn(leader)
    back_up(location, tmp_path / "copy.db")
    restored = start(str(tmp_path / "copy.db"))
    assert corrections(worker) == corrections(start(location)) == corrections(restored) == CORRECTIONS
    assert (len(restored.standing.knowledge.sample), worker.standing.knowledge.sample) == (5, None)


def test_a_reset_at_any_worker_wins_over_a_fit_that_was_under_way(start, location):
    leader, worker = start(location), start(location, fits=False)
    learn(leader)
    before = leader.standing.knowledge
    worker.reset()
    assert corrections(leader) == {}
    assert not leader.take_up(before, KNOWN)
    assert corrections(worker) == corrections(start(location)) == {}


def test_a_worker_on_another_revision_takes_only_what_holds_for_that(start, tmp_path):
    location, edited = str(tmp_path / "h.db"), with_anchors(SITE, {0: {"yaw_deg": 10}})
    learn(start(location))
    worker = start(location, edited, fits=False)
    assert [*corrections(worker)] == ["a2", "a3", "a4"]
    worker.reconfigure(SITE, open_engine(SITE))
    assert corrections(worker) == CORRECTIONS


@pytest.mark.parametrize("damage", [{"knowledge": "[1"}, {"knowledge": '{"learned": 1}'}, {"sample": b"\x00\x01"}])
def test_a_damaged_row_is_told_of_once_and_replaced(start, tmp_path, caplog, damage):
    learn(first := start(location := str(tmp_path / "h.db")))
    first.close()
    with (engine := sa.create_engine(f"sqlite:///{location}")).begin() as connection:
        connection.execute(learning.update().values(damage))
    engine.dispose()
    assert corrections(start(location)) == corrections(start(location)) == {}
    assert caplog.text.count("the site learns anew") == 1
