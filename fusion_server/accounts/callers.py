"""Who is asking, and what they may do and see."""

from typing import Literal, NamedTuple, get_args

#: Each role may do all that those before it may.
Role = Literal["viewer", "operator", "installer", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
#: How a caller shows who they are. A `token` is one of the server's two, and `none` is for a server that asks nothing.
Way = Literal["password", "sso", "key", "token", "none"]


class Caller(NamedTuple):
    """A person or a program that has been let in."""

    #: As the audit gives it.
    name: str
    type: Way
    role: Role
    #: The kinds of asset that they may see, casefolded. None is every tag, also those of no kind.
    kinds: frozenset[str] | None = None
    #: False leaves them the present alone.
    history: bool = True

    def is_at_least(self, role: Role) -> bool:
        """Whether they may do what a role may."""
        return ROLES.index(self.role) >= ROLES.index(role)

    def sees(self, kind: str | None) -> bool:
        """Whether they may know of an asset of some kind."""
        return self.kinds is None or (kind is not None and kind.casefold() in self.kinds)


ANONYMOUS = Caller("anonymous", "none", "viewer")
TOKEN = Caller("token", "token", "viewer")
ADMIN_TOKEN = Caller("admin token", "token", "admin")
