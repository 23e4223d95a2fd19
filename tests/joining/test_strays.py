"""Telling an anchor that counts for itself from one that is only slow."""

import numpy as np
import pytest

from crossfix.joining.gather import Gather
from crossfix.joining.strays import StrayFilter
from crossfix.shared.site.service import Joining
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import Vectors


def first_fixes(arrivals):
    """Pass a new tag's rows (time, sender, counter) through, and return the senders that were used and the drops."""
    drops = Drops(logged=False)
    check, gather = StrayFilter(Joining(), drops, senders=3), Gather(0.1, None, drops)
    for now_s, sender, counter in arrivals:
        rows = Vectors.fresh(np.array(["cart"], object), np.array([counter]), np.zeros((1, 2), np.float32))
        gather.add(check.admit(rows, sender, now_s), sender, now_s)
    return check.sift(gather.pop(0.2)).member.tolist(), drops


@pytest.mark.parametrize("last", [(0.09, 2, 7), (0.0, 2, 19)])
def test_a_new_tags_doubtful_row_is_left_out_with_no_warning(last):
    used, drops = first_fixes([(0.0, 0, 7), (0.0, 1, 7), last])
    assert (used, drops.counts) == ([0, 1], {"other_counter": 1})
    assert not drops.reasons


@pytest.mark.parametrize(("offset", "blamed"), [(0, False), (500, True)])
def test_under_load_a_sender_that_lags_by_a_packet_is_not_blamed_but_one_that_counts_for_itself_is(offset, blamed):
    drops, tags = Drops(logged=False), np.array([f"tag {number}" for number in range(40)], object)
    check = StrayFilter(Joining(), drops, senders=3)
    for packet in range(1, 8):
        for sender, counter in enumerate([packet, packet, packet - 1 + offset]):
            check.admit(Vectors.fresh(tags, np.full(40, counter), np.zeros((40, 2), np.float32)), sender, packet / 10)
    assert bool(drops.counts) == blamed


def test_clashes_that_go_on_are_warned_of():
    arrivals = [(packet * 0.1, sender, packet + 12 * (sender == 2)) for packet in range(4) for sender in range(3)]
    used, drops = first_fixes(arrivals)
    assert 2 not in used and "different counters" in drops.reasons["other_counter"]


def test_a_sender_is_left_out_for_only_as_long_as_it_strays():
    check, kept = StrayFilter(Joining(), Drops(logged=False), senders=3), []
    for packet in range(60):
        for sender in range(3):
            counter = np.array([packet + 40 * (sender == 1 and 20 <= packet < 40)])
            rows = Vectors.fresh(np.array(["cart"], object), counter, np.zeros((1, 2), np.float32))
            kept.append(len(check.admit(rows, sender, packet / 10)))
    first, second, third = np.reshape(kept, (60, 3)).T
    assert first.all() and third.all()
    assert second[:20].all() and not second[26:40].any() and second[46:].all()


@pytest.mark.parametrize(("senders", "offset"), [(2, -1), (4, 1), (16, 1), (4, 0)])
def test_with_lost_packets_no_fix_mixes_two_and_no_sound_row_is_lost(senders, offset):
    rng, drops, sent, used = np.random.default_rng(3), Drops(logged=False), 0, 0
    check, gather = StrayFilter(Joining(), drops, senders, favoured=0), Gather(0.25, None, drops)
    for packet in range(204):
        for sender in np.flatnonzero(rng.random(senders) > 0.3).tolist() if packet < 200 else ():
            counter, now_s = np.array([50 + packet + offset * (sender == 1)]), packet / 10 + sender / 2000
            rows = Vectors.fresh(np.array(["cart"], object), counter, np.full((1, 1), packet, np.float32))
            gather.add(check.admit(rows, sender, now_s), sender, now_s)
            sent += sender != 1 or not offset
        if closed := check.sift(gather.pop(packet / 10 + 0.05)):
            assert len(np.unique(closed.rows.values)) == len(closed.tag)
            used += ((closed.member != 1) | (not offset)).sum()
    assert used == sent
