"""Noticing that the computer's clock has been set."""

from crossfix.locating.zones import OVERTAKEN_S


class ClockSteps:
    """Compares UTC with a monotonic clock. Waking from sleep looks the same as a clock that is set ahead."""

    def __init__(self) -> None:
        self._offset_s: float | None = None

    def step_s(self, now_s: float, utc_s: float) -> float:
        """Return how far UTC has been set ahead since the last call, or 0 if that is too little to matter."""
        step_s = 0.0 if self._offset_s is None else utc_s - now_s - self._offset_s
        self._offset_s = utc_s - now_s
        return step_s if abs(step_s) >= OVERTAKEN_S else 0.0
