"""Telling an anchor that counts for itself from one that is only slow."""

import numpy as np
import pytest

from crossfix.joining.counter_check import CounterCheck
from crossfix.joining.gather import Gather
from crossfix.shared.site.service import Joining
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import Vectors


def first_fixes(arrivals):
    """Pass a new tag's rows (time, sender, counter) through, and return the senders that were used and the drops."""
    drops = Drops(logged=False)
    check, gather = CounterCheck(Joining(), drops, senders=3), Gather(0.1, None, drops)
    for now_s, sender, counter in arrivals:
        rows = Vectors.fresh(np.array(["cart"], object), np.array([counter]), np.zeros((1, 2), np.float32))
        gather.add(check.admit(rows, sender, now_s), sender, now_s)
    return check.sift(gather.pop(0.2)).member.tolist(), drops


@pytest.mark.parametrize(("last", "cause"), [((0.09, 2, 7), "late"), ((0.0, 2, 19), "other_counter")])
def test_only_a_clash_is_blamed_on_the_counter(last, cause):
    used, drops = first_fixes([(0.0, 0, 7), (0.0, 1, 7), last])
    assert (used, drops.counts) == ([0, 1], {cause: 1})
    assert not drops.reasons


@pytest.mark.parametrize(("offset", "blamed"), [(0, False), (500, True)])
def test_under_load_a_sender_that_lags_by_a_packet_is_not_blamed_but_one_that_counts_for_itself_is(offset, blamed):
    drops, tags = Drops(logged=False), np.array([f"tag {number}" for number in range(40)], object)
    check = CounterCheck(Joining(), drops, senders=3)
    for packet in range(1, 8):
        for sender, counter in enumerate([packet, packet, packet - 1 + offset]):
            check.admit(Vectors.fresh(tags, np.full(40, counter), np.zeros((40, 2), np.float32)), sender, packet / 10)
    assert bool(drops.counts) == blamed


def test_clashes_that_go_on_are_warned_of():
    arrivals = [(packet * 0.1, sender, packet + 12 * (sender == 2)) for packet in range(4) for sender in range(3)]
    used, drops = first_fixes(arrivals)
    assert 2 not in used and "different counters" in drops.reasons["other_counter"]
