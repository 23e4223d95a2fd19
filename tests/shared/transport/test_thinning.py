"""The packets that anchors keep under a limit."""

import numpy as np
import pytest

from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.thinning import TagRates, Thinning

TAGS = 60


def packets(rate_hz, start_s=0, end_s=20, step=1, first=65_000):
    """Times, tags and counters of some tags that send evenly, out of step with each other."""
    number, tag = np.divmod(np.arange(round((end_s - start_s) * rate_hz) * TAGS), TAGS)
    names = np.array([f"tag {each}" for each in tag], object)
    return start_s + (number + tag / TAGS) / rate_hz, names, (first + 7 * tag + step * number) % 65536


def kept_by_an_anchor(time_s, tag, counter, limit_hz, seed=0, loss=0.0):
    """Mark the packets that were heard and those kept. They come in batches, 10 to 60 ms apart."""
    rng, thinning = np.random.default_rng(seed), Thinning(limit_hz, Drops(logged=False))
    heard, kept = rng.random(len(tag)) >= loss, np.zeros(len(tag), bool)
    steps_s = rng.uniform(0.01, 0.06, 3000).cumsum()
    batch = steps_s.searchsorted(time_s)
    for number in np.unique(batch[heard]):
        rows = np.flatnonzero(heard & (batch == number))
        kept[rows] = thinning.keeps(tag[rows], counter[rows], steps_s[number])
    return heard, kept


def longest_gap_s(time_s, tag, kept):
    return max(np.diff(time_s[kept & (tag == name)]).max() for name in set(tag))


@pytest.mark.parametrize(("rate_hz", "step"), [(10, 1), (10, 2), (10, 3), (7, 1), (50, 1)])
def test_every_tag_keeps_the_limit_in_even_steps_and_two_anchors_keep_the_same(rate_hz, step):
    time_s, tag, counter = packets(rate_hz, step=step)
    _, kept = kept_by_an_anchor(time_s, tag, counter, 2.2)
    heard, kept_elsewhere = kept_by_an_anchor(time_s, tag, counter, 2.2, seed=1, loss=0.1)
    settled = time_s > 3
    assert kept[settled].sum() / 17 / TAGS == pytest.approx(2.2, rel=0.03)
    assert longest_gap_s(time_s, tag, kept & settled) < 1
    assert (kept != kept_elsewhere)[heard & settled].sum() < 0.03 * kept[settled].sum()


def test_the_tags_keep_different_counters_so_that_the_work_is_even():
    time_s, tag, _ = packets(10)
    _, kept = kept_by_an_anchor(time_s, tag, (time_s * 10 + 1e-6).astype(int), 2.5)
    assert kept.reshape(-1, TAGS)[30:].sum(axis=1).max() < TAGS / 2


def test_slow_tags_stuck_counters_and_reports_with_no_counter_lose_nothing():
    time_s, tag, counter = packets(10, end_s=5)
    for stream in (packets(2), (time_s, tag, 0 * counter), (time_s, tag, 0 * counter - 1)):
        assert kept_by_an_anchor(*stream, 2.2)[1].all()


@pytest.mark.parametrize("then", [packets(1, 10, first=65_500), packets(10, 10, first=0), packets(10, 10, first=9000)])
def test_a_tag_that_slows_down_or_restarts_its_counter_does_not_fall_silent(then):
    time_s, tag, counter = map(np.concatenate, zip(packets(50, end_s=10), then, strict=True))
    assert longest_gap_s(time_s, tag, kept_by_an_anchor(time_s, tag, counter, 2.2)[1]) < 2.2


def test_a_forgotten_tag_starts_afresh_and_the_others_keep_their_rates():
    rates, tags = TagRates(sees_all=False), np.array(["gone", "stays", "new"], object)
    rates.rank(tags[:2], np.array([0, 0]), 0.0)
    rates.forget("gone")
    assert rates.rank(tags, np.array([10, 10, 10]), 1.0).baseline_s.tolist() == [0, 1, 0]
