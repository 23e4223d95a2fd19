import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crossfix.joining import gather as gather_module
from crossfix.joining import quorum as quorum_module
from crossfix.joining.gather import MEMORY_S, Gather
from crossfix.joining.quorum import LocalQuorum, Quorum
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import Vectors


def rows(*keys, value=0.0):
    tags, sequences = zip(*keys, strict=True)
    return Vectors.fresh(np.array(tags, object), np.array(sequences), np.full((len(keys), 1), value))


def awaiting(senders, kind=Quorum):
    quorum = kind()
    quorum.awaited = senders
    return quorum


def contents(closed):
    """The members of each closed fix, by key."""
    if closed is None:
        return {}
    keys = zip(closed.tag.tolist(), closed.sequence.tolist(), strict=True)
    return {key: closed.member[closed.fix == fix].tolist() for fix, key in enumerate(keys)}


def test_a_fix_closes_when_complete_or_at_its_deadline():
    gather = Gather(0.1, awaiting(0b11), Drops())
    gather.add(rows(("a", 1), ("b", 1)), 1, 0)
    assert gather.pop(0.01) is None
    gather.add(rows(("b", 1)), 0, 0.02)
    assert contents(gather.pop(0.02)) == {("b", 1): [0, 1]}
    assert (gather.deadline_s, gather.pop(0.099)) == (0.1, None)
    assert contents(gather.pop(0.1)) == {("a", 1): [1]}


def test_a_member_that_is_down_is_not_awaited():
    quorum = awaiting(0b111)
    gather = Gather(0.1, quorum, Drops())
    gather.add(rows(("a", 1), ("a", 1)), np.array([2, 0]), 0)
    assert gather.pop(0) is None
    quorum.awaited = 0b101
    assert contents(gather.pop(0)) == {("a", 1): [0, 2]}


def test_duplicates_and_stragglers_are_counted_and_a_key_is_free_again_later():
    drops = Drops()
    gather = Gather(0.1, awaiting(0b11), drops)
    gather.add(rows(("a", 1), value=1), 0, 0)
    gather.add(rows(("a", 1), value=2), 0, 0)
    assert gather.pop(0) is None
    assert gather.pop(0.1).rows.values.tolist() == [[1]]
    gather.add(rows(("a", 1)), 1, 1)
    assert gather.pop(1.5) is None
    assert drops.counts == {"duplicate": 1, "late": 1}
    gather.add(rows(("a", 1)), 1, MEMORY_S + 0.2)
    assert contents(gather.pop(MEMORY_S + 0.4)) == {("a", 1): [1]}


def test_a_window_opens_again_at_once():
    gather = Gather(0.1, None, Drops())
    for start_s in (0, 0.11):
        gather.add(rows(("a", -1)), 0, start_s)
        gather.add(rows(("a", -1)), 1, start_s + 0.05)
        assert contents(gather.pop(start_s + 0.1)) == {("a", -1): [0, 1]}


def test_past_its_bounds_the_oldest_is_shed(monkeypatch):
    monkeypatch.setattr(gather_module, "MAX_ROWS", 3)
    drops = Drops()
    gather = Gather(0.1, awaiting(0b11), drops)
    for number in range(5):
        gather.add(rows(("a", number)), 0, number / 1000)
    assert list(contents(gather.pop(0.2))) == [("a", 2), ("a", 3), ("a", 4)]
    assert drops.counts == {"overflow": 2}


def test_a_fix_left_open_through_a_pause_is_not_made():
    gather = Gather(0.1, awaiting(0b11), Drops())
    gather.add(rows(("a", 1)), 0, 0)
    assert gather.pop(60) is None


@given(
    st.lists(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 3), st.integers(0, 2)), min_size=1), max_size=12)
)
def test_any_order_gives_each_key_once_and_accounts_for_every_row(batches):
    drops, closed = Drops(), []
    gather = Gather(0.1, awaiting(0b111), drops)
    for number, batch in enumerate(batches):
        gather.add(rows(*[row[:2] for row in batch]), np.array([row[2] for row in batch]), number * 0.04)
        closed += contents(gather.pop(number * 0.04)).items()
    closed += contents(gather.pop(1)).items()
    sent = [row for batch in batches for row in batch]
    assert sorted(key for key, _ in closed) == sorted({row[:2] for row in sent})
    assert sum(len(members) for _, members in closed) + drops.counts.total() == len(sent)


def test_in_a_large_site_only_a_tags_own_anchors_are_awaited(monkeypatch):
    monkeypatch.setattr(quorum_module, "MAX_TAGS", 4)
    gather = Gather(0.3, awaiting(2**100 - 1, LocalQuorum), Drops())

    def packet(sequence, members, tag="a"):
        """Deliver one packet, member by member, and return who was in it before the deadline."""
        closed = {}
        for member in members:
            gather.add(rows((tag, sequence)), member, sequence)
            closed |= contents(gather.pop(sequence))
        gather.pop(sequence + 0.5)
        return closed.get((tag, sequence))

    assert packet(0, [5, 6, 7]) is None
    assert packet(1, [7, 6, 5, 8]) == [5, 6, 7]
    assert packet(2, [5, 6, 7, 8]) == [5, 6, 7, 8]
    assert packet(3, [6, 7, 8]) is None
    assert packet(4, [6, 7, 8, 5]) == [5, 6, 7, 8]  # It had only lost a packet.
    assert [packet(sequence, [6, 7, 8]) for sequence in (5, 6, 7)] == [None, None, [6, 7, 8]]
    for number in range(12):
        assert packet(8 + number, [1, 2], f"passing {number}") is None
    assert packet(20, [6, 7, 8]) is None


def test_where_unexpected_senders_are_common_a_fix_lingers_for_them_until_they_are_rare_again():
    drops = Drops()
    gather = Gather(0.3, awaiting(2**100 - 1, LocalQuorum), drops)

    def packet(start_s, stranger=None):
        """Deliver one packet, with a stranger's part 40 ms behind. Return when it closed, in ms, and with whom."""
        gather.add(rows(("a", start_s), ("a", start_s)), np.array([5, 6]), start_s)
        for after_ms in range(0, 400, 20):
            if stranger and after_ms == 40:
                gather.add(rows(("a", start_s)), stranger, start_s + 0.04)
            if closed := contents(gather.pop(start_s + after_ms / 1000 + 1e-6)):
                outcome = after_ms, closed["a", start_s]
        return outcome

    assert [packet(0), packet(1), packet(2, 7)] == [(300, [5, 6]), (0, [5, 6]), (0, [5, 6])]
    assert [packet(3), packet(4), packet(5)] == [(300, [5, 6]), (300, [5, 6]), (80, [5, 6])]
    assert packet(6, 8) == (80, [5, 6, 8])
    assert [packet(start_s) for start_s in range(7, 30)][-1] == (0, [5, 6])
    assert drops.counts == {"late": 1}
