"""What the audit holds."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from crossfix.fusion_server.accounts.callers import Role

Action = Literal["signed_in", "signed_out", "changed", "acknowledged", "cleared", "deleted", "exported", "read"]
#: The HTTP statuses of a request that was refused.
REFUSALS = (401, 403, 429)


class Entry(NamedTuple):
    """One thing that someone did, or was refused."""

    time_s: float
    who: str
    role: Role | None
    action: Action
    #: The method, path and query, or the command.
    request: str
    #: Of the HTTP answer. A command has none.
    status: int | None = None
    #: The client's, as it or a proxy gives it.
    address: str | None = None
    tag: str | None = None
    #: Whether it read or exported the past of whichever tags matched its query.
    any_tag: bool = False
    detail: str | None = None


@dataclass
class Note:
    """What a route adds to its request's entry. Entries outlast deletions, so give no place and no person's name."""

    #: Such as "switched off the rule Pump has left".
    detail: str | None = None
    #: The id of the tag or asset that it concerns. One in the query, or after /tags/ or /assets/, is taken unasked.
    tag: str | None = None
    #: In place of the one that the route declares. It makes an entry of a request that would have none.
    action: Action | None = None
    #: For signing in: the name that was tried, and the status if the answer's own does not show a refusal.
    who: str | None = None
    status: int | None = None
