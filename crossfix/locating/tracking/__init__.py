"""Following each tag from packet to packet. The server and `--track` run this same causal filter."""

from crossfix.locating.tracking.tracker import Tracker, Tracks

__all__ = ["Tracker", "Tracks"]
