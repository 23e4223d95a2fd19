"""What the audit holds."""

from dataclasses import dataclass
from typing import Literal

Action = Literal["signed_in", "signed_out", "changed", "acknowledged", "cleared", "deleted", "exported", "read"]


@dataclass
class Note:
    """What a route adds to its request's entry. Entries outlast deletions, so give no place and no person's name."""

    #: Such as "switched off the rule Pump has left".
    detail: str | None = None
    #: The tag that it concerns. A `tag` in the query, or the `id` after /tags/ or /assets/, is taken unasked.
    tag: str | None = None
