"""What the checks find."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["knocked", "moved", "swapped", "frozen", "noisy"]


@dataclass(frozen=True)
class Fault:
    """What is wrong with one anchor, or with a swapped pair. They are not trusted for as long as it stands."""

    kind: Kind
    anchor_ids: tuple[str, ...]
    #: A sentence that names them.
    message: str
    #: By anchor id, the keys of the site file that put it right. Empty until the traffic has shown them.
    change: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def distrusted_ids(faults: Iterable[Fault]) -> frozenset[str]:
    """Return the ids of the anchors that some faults name."""
    return frozenset(name for fault in faults for name in fault.anchor_ids)
