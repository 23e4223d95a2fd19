"""How often a site fits its sample. A recording is paced as a server would be."""

from crossfix.survey.learning.sample import TrafficSample

#: A sample of fewer fixes takes no time to speak of.
LARGE_FIXES = 100
#: Fits of larger ones take at most this share of one core's time.
TIME_SHARE = 0.2
#: They also come ever more seldom: the rest after one is this share of the time spent learning, up to a limit.
REST_SHARE, LONGEST_REST_S = 0.25, 600.0
#: About how long a fit takes. Offline this stands for the clock, so that a recording always gives the same tracks.
FIT_S_PER_ANCHOR = 0.02


def is_large(sample: TrafficSample) -> bool:
    """Whether a rest follows its fit."""
    return len(sample) + len(sample.levels or ()) >= LARGE_FIXES


def rest_s(learning_s: float, fit_s: float) -> float:
    """Return the time from the start of a fit that took `fit_s` to the next, once a site has learned for so long."""
    return max(min(REST_SHARE * learning_s, LONGEST_REST_S), fit_s / TIME_SHARE)
