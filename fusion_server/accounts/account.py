"""An account: a user or an API key, with a role and its limits."""

import hashlib
import re
import unicodedata
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, Field, StringConstraints, ValidationError, model_validator

from crossfix.fusion_server.accounts.callers import ADMIN_TOKEN, ANONYMOUS, TOKEN, Caller, Role, Way
from crossfix.fusion_server.assets.edits import MAX_TEXT_LENGTH, one_line
from crossfix.shared.errors import InputError
from crossfix.shared.site.schema import Section, explain

MAX_NAME_LENGTH = 100
MAX_KINDS = 100
#: Whom the audit names for what `crossfix users` does, and for a sign-in under a name that no account has.
COMMAND_LINE, NOBODY = "command line", "unknown name"
RESERVED_NAMES = frozenset({ANONYMOUS.name, TOKEN.name, ADMIN_TOKEN.name, COMMAND_LINE, NOBODY})

_Kind = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH, pattern=r"\S"), AfterValidator(one_line)]


class Grant(Section):
    """A role and its limits."""

    role: Role
    #: The only kinds of asset to be seen. Null is every tag.
    kinds: Annotated[tuple[_Kind, ...], Field(min_length=1, max_length=MAX_KINDS)] | None = None
    #: False leaves only live positions.
    history: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.role == "admin" and (self.kinds or not self.history):
            raise ValueError("an admin cannot be limited, since an admin can change any account")
        if self.role == "installer" and self.kinds:
            raise ValueError("an installer cannot be limited to kinds, since the editor can follow any tag")
        return self


def grant_of(**values: Any) -> Grant:
    """Make a grant, or raise `InputError`."""
    try:
        return Grant.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error)) from error


class Account(NamedTuple):
    """As it is stored."""

    name: str
    type: Way
    grant: Grant
    #: The argon2 hash of a password, the digest of a key, or the digest of a sign-on's issuer and subject.
    proof: str
    created_s: float

    @property
    def caller(self) -> Caller:
        """Its holder."""
        kinds = None if self.grant.kinds is None else frozenset(kind.casefold() for kind in self.grant.kinds)
        return Caller(self.name, self.type, self.grant.role, kinds, self.grant.history)

    def describe(self) -> str:
        """Say in a line what it is and may do."""
        what = {"password": "user", "sso": "sign-on user"}.get(self.type, self.type)
        limits = [f"only {', '.join(self.grant.kinds)}"] if self.grant.kinds else []
        return (
            f"{what} {self.name} ({'; '.join([self.grant.role, *limits, *['no history'] * (not self.grant.history)])})"
        )


def id_of(name: str) -> str:
    """Return what names have in common that differ only in letter case, spacing or the coding of an accent."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_valid_name(name: str) -> bool:
    """Whether an account may be called so."""
    return len(name) <= MAX_NAME_LENGTH and name.isprintable() and re.match(r"\w", name) is not None


def digest_of(text: str) -> str:
    """Hash a text that is too random to guess, such as a key or a cookie."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
