"""The fusion thread's part in learning."""

import time

from crossfix.fusion_server.learning.keeper import KnowledgeKeeper
from crossfix.fusion_server.learning.live import LiveLearning
from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import SeenReports
from crossfix.survey.checks.faults import Fault
from tests.fusion_server.learning.test_knowledge import JOINED, KNOWN, SITE


def test_a_fault_brings_back_no_sample_that_a_reset_has_dropped():
    engine = open_engine(SITE)
    keeper = KnowledgeKeeper(SITE, engine, None, fits=True)
    keeper.take_up(keeper.standing.knowledge, KNOWN)
    learning = LiveLearning(keeper, time.time)
    fixes = Fixes.of(engine.locate(JOINED), JOINED.tag, JOINED.sequence, JOINED.time_s)
    learning.take(fixes, SeenReports(JOINED), 0.0)
    learning.wait()
    keeper.reset()
    learning.relearn([Fault("moved", ("a1",), "a1 has moved")])
    assert keeper.standing.knowledge.sample is None
