"""What a site has learned, for Prometheus."""

import math
from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from crossfix.radio.learned import Correction, Learned

#: By the end of a metric's name, what it measures and how to get that.
_SIZES: dict[str, tuple[str, Callable[[Correction], float]]] = {
    "shift_meters": ("position", lambda each: math.hypot(*each.shift_m)),
    "turn_degrees": ("orientation", lambda each: math.hypot(*each.turn_deg)),
    "range_bias_meters": ("ranges, beyond what all anchors share", lambda each: each.range_bias_m),
}


def learning_metrics(learned: Learned) -> Iterator[Metric]:
    """Give the metrics. The estimated error is left out until there is one."""
    gauge = GaugeMetricFamily
    if learned.accuracy_m is not None:
        yield gauge("crossfix_estimated_error_meters", "Mean error to expect of a single fix.", learned.accuracy_m)
    yield gauge("crossfix_learned_places", "Places that the site has learned from.", learned.places)
    yield gauge("crossfix_learned_range_bias_meters", "What all anchors add to a range.", learned.range_bias_m)
    yield gauge("crossfix_learned_range_scale", "What all anchors multiply a range by.", learned.range_scale)
    for kind, meaning, table in (
        ("learned", "The correction of its", learned.corrections),
        ("deviation", "The standard deviation of what is known of its", learned.deviations),
    ):
        for name, (what, size) in _SIZES.items():
            family = gauge(f"crossfix_anchor_{kind}_{name}", f"{meaning} {what}.", labels=["anchor"])
            for anchor_id, each in table.items():
                family.add_metric([anchor_id], size(each))
            yield family
