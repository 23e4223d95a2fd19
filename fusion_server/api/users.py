"""Managing users and API keys."""

from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Path, Response
from pydantic import AfterValidator
from typing_extensions import TypedDict

from crossfix.fusion_server.accounts.account import MAX_NAME_LENGTH, Account, Grant, grant_of, id_of
from crossfix.fusion_server.accounts.callers import ADMIN_TOKEN, TOKEN, Caller, Role, Way
from crossfix.fusion_server.api.common import json, problems
from crossfix.fusion_server.api.gate import TheGate
from crossfix.fusion_server.api.guard import Asker, AuditNote, needs
from crossfix.fusion_server.api.small_body import small_body, takes
from crossfix.shared.site.schema import Section

router = APIRouter(tags=["accounts"], dependencies=needs("admin", "site"), responses=problems(404, 409, 503))

Name = Annotated[
    str, Path(max_length=3 * MAX_NAME_LENGTH, pattern=r"^[^\x00-\x1f]+$"), AfterValidator(lambda name: unquote(name))
]


class User(TypedDict):
    """A user, an API key, or one of the server's two tokens. `kinds` is null for every tag."""

    name: str
    type: Way
    role: Role
    kinds: list[str] | None
    history: bool
    created_s: float | None


class UserWithSecret(User):
    """`secret` is the key, or the password if the server chose it. It is not shown again."""

    secret: str | None


class UserList(TypedDict):
    """In order of name, and then the tokens."""

    users: list[User]


class NewUser(Grant):
    """A user, who gets a random password unless one is given, or an API key."""

    name: str
    type: Literal["password", "key"] = "password"
    password: str | None = None


class UserChange(Section):
    """What is left out stays as it is."""

    role: Role | None = None
    kinds: list[str] | None = None
    history: bool | None = None


class Reset(Section):
    """Left out, the password is a random one."""

    password: str | None = None


@router.get("/users", response_model=UserList)
def list_users(gate: TheGate) -> Response:
    """List the users and keys."""
    tokens = [(TOKEN, gate.access.token), (ADMIN_TOKEN, gate.access.admin_token)]
    fixed = [holder._asdict() | {"created_s": None} for holder, token in tokens if token]
    return json({"users": [*map(_view, gate.directory.listed()), *fixed]})


@router.post("/users", status_code=201, response_model=UserWithSecret, openapi_extra=takes(NewUser))
def add_user(gate: TheGate, note: AuditNote, new: Annotated[NewUser, small_body(NewUser)]) -> Response:
    """Add a user or a key. From the first one on, nobody reads without signing in."""
    grant = grant_of(role=new.role, kinds=new.kinds, history=new.history)
    account, secret = gate.directory.add(new.name, new.type, grant, new.password)
    note.detail = f"added {account.describe()}"
    return json(_view(account) | {"secret": None if new.password else secret}, 201)


@router.patch("/users/{name}", response_model=User, openapi_extra=takes(UserChange))
def change_user(
    gate: TheGate, caller: Asker, note: AuditNote, name: Name, change: Annotated[UserChange, small_body(UserChange)]
) -> Response:
    """Change a role or its limits. That holds within a second, also for open pages and streams."""
    if change.role not in (None, "admin"):
        _refuse_own(caller, name)
    account = gate.directory.change(name, **change.model_dump(exclude_unset=True))
    note.detail = f"changed {account.describe()}"
    return json(_view(account))


@router.post("/users/{name}/reset", response_model=UserWithSecret, openapi_extra=takes(Reset, required=False))
def reset_user(
    gate: TheGate, note: AuditNote, name: Name, reset: Annotated[Reset | None, small_body(Reset, required=False)]
) -> Response:
    """Replace a password or a key, and end the account's sessions."""
    password = reset.password if reset else None
    account, secret = gate.directory.reset(name, password)
    note.detail = f"reset {account.describe()}"
    return json(_view(account) | {"secret": None if password else secret})


@router.delete("/users/{name}", status_code=204)
def remove_user(gate: TheGate, caller: Asker, note: AuditNote, name: Name) -> None:
    """Remove a user or revoke a key. Its sessions and streams end within a second."""
    _refuse_own(caller, name)
    note.detail = f"removed {gate.directory.remove(name).describe()}"


def _refuse_own(caller: Caller, name: str) -> None:
    if id_of(name) == id_of(caller.name):
        raise HTTPException(409, "you would lock yourself out: ask another admin, or use `crossfix users`")


def _view(account: Account) -> dict[str, Any]:
    return {"name": account.name, "type": account.type, **account.grant.model_dump(), "created_s": account.created_s}
