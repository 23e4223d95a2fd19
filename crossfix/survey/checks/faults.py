"""What the checks find."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from crossfix.radio.learned import Correction, Learned
from crossfix.survey.checks.changes import is_sound

Kind = Literal["knocked", "moved", "swapped", "frozen", "noisy"]
#: What two anchors exchange when their ids are swapped.
SWAPPED_KEYS = ("position_m", "yaw_deg", "pitch_deg", "roll_deg")


@dataclass(frozen=True)
class Fault:
    """What is wrong with one anchor, or with a swapped pair. They are not trusted for as long as it stands."""

    kind: Kind
    anchor_ids: tuple[str, ...]
    #: A sentence that names them.
    message: str
    #: By anchor id, the keys of the site file that put it right. Empty until the traffic has shown them.
    change: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: The new pose, for the site's learning to go on from, once it has stood for long enough.
    correction: Correction | None = None


def distrusted_ids(faults: Iterable[Fault]) -> frozenset[str]:
    """Return the ids of the anchors that some faults name."""
    return frozenset(name for fault in faults for name in fault.anchor_ids)


def with_new_poses(learned: Learned, faults: Iterable[Fault], left_out: frozenset[str]) -> tuple[Learned, list[str]]:
    """Have knocked and moved anchors learned anew, from the poses that were found.

    Until then, a fault is kept out of what is learned. Also return the ids of the anchors whose samples are outdated,
    among them those that were not yet `left_out`.
    """
    outdated = []
    for fault in faults:
        for name in fault.anchor_ids:
            known = learned.corrections.get(name)
            if fault.correction and fault.correction != known:
                learned = learned.forgetting(name)
                learned = replace(learned, corrections=learned.corrections | {name: fault.correction})
                outdated.append(name)
            elif known and name not in learned.loose_ids and not is_sound(known):
                learned = replace(learned.forgetting(name), loose_ids=learned.loose_ids)
                outdated.append(name)
            elif name not in left_out:
                outdated.append(name)
    return learned, outdated
