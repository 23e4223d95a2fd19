import time

from crossfix.shared.transport import node as node_module
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.node import NodeRunner, Pace, lag_of
from crossfix.shared.transport.status import NOTABLE_LAG_S, Status
from crossfix.shared.transport.topics import Topics
from tests.live import needs_mosquitto, wait_for


class Taker:
    name, topics, subscriptions, lag_s, shedding = "taker", Topics("lab"), ("in",), None, False

    def __init__(self):
        self.drops, self.taken, self.fixes = Drops(), [], 0

    def step(self, messages, now_s):
        self.taken += [message.payload[0] for message in messages]
        return []

    def due_s(self, now_s):
        return now_s

    def status(self, now_s):
        return Status(online=True)


@needs_mosquitto
def test_after_a_slow_step_only_the_newest_input_is_taken(lab, monkeypatch):
    monkeypatch.setattr(node_module, "SLOW_STEP_S", -1)  # Every step counts as slow.
    monkeypatch.setattr(node_module, "MIN_STEP_BYTES", 250)
    lab.mosquitto()
    runner, sender = NodeRunner(node := Taker(), BrokerAddress.parse(lab.broker_url), Pace(1, 0)), lab.client("in")
    wait_for(lambda: runner.turn() or runner.connection.ready)
    runner.connection.on_overflow = (dropped := []).append
    for number in range(20):
        sender.publish("in", bytes([number]) * 100)
    wait_for(lambda: len(sender.received) == 20)
    wait_for(lambda: runner.turn() or 19 in node.taken)
    runner.connection.close()
    assert node.taken[-2:] == [18, 19]
    assert node.drops.counts["overflow"] == 20 - len(node.taken) > 0
    assert sorted(node.taken + [message.payload[0] for message in dropped]) == list(range(20))


@needs_mosquitto
def test_a_node_rests_only_once_it_has_used_its_share_of_a_core(lab, monkeypatch):
    lab.mosquitto()
    for turn_s, rests in ((0, False), (1, True)):
        used_s = iter([0, turn_s])
        runner = NodeRunner(Taker(), BrokerAddress.parse(lab.broker_url), Pace(0.25, 0))
        monkeypatch.setattr(time, "thread_time", used_s.__next__)
        started_s = time.monotonic()
        runner.turn()
        assert (runner.rested_s > started_s) == rests
        assert runner.rested_s <= time.monotonic() + node_module.MAX_REST_S
        runner.connection.close()


def test_only_the_work_of_large_batches_counts_as_lag():
    assert lag_of(0.15, 0.05, 0.0015) > 0.14
    assert lag_of(0.3, 0.003, 0.0015) < NOTABLE_LAG_S  # A lone fix on a busy machine.
    assert lag_of(0.3, 0.3, 240 * 0.0015) < NOTABLE_LAG_S  # A gateway in which each anchor has a packet or two.
