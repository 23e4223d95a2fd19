"""What a diagnosis returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from crossfix.shared.site import Site
from crossfix.survey.edits import with_anchors

_MAX_LISTED = 8


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, and what to do about it."""

    subject: str
    message: str
    advice: str
    #: By anchor id, the keys of the site file that put it right, if any do.
    mend: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def mended(site: Site, findings: Iterable[Finding]) -> Site:
    """Return the site with each finding's keys set, in turn."""
    for finding in findings:
        if finding.mend:
            site = with_anchors(site, {site.anchor_index[name]: keys for name, keys in finding.mend.items()})
    return site


def listed(kind: str, names: Iterable[str | int]) -> str:
    """Name things of one kind in a sentence: "anchors 'a1', 'a2'". Numbers count tables in the site file."""
    words = [f"#{name}" if isinstance(name, int) else repr(name) for name in names]
    more = f" and {len(words) - _MAX_LISTED} more" if len(words) > _MAX_LISTED else ""
    return f"{kind}{'s' * (len(words) > 1)} {', '.join(words[:_MAX_LISTED])}{more}"
