"""Signing in and out, and one's own account."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field

from crossfix.fusion_server.accounts import passwords
from crossfix.fusion_server.accounts.account import MAX_NAME_LENGTH, NOBODY, id_of
from crossfix.fusion_server.api.common import problems
from crossfix.fusion_server.api.gate import TheGate, bearer_of
from crossfix.fusion_server.api.guard import PUBLIC, Asker, AuditNote, needs
from crossfix.fusion_server.api.small_body import small_body, takes
from crossfix.shared.site.schema import Section

router = APIRouter(tags=["accounts"])

_Password = Annotated[str, Field(max_length=passwords.MAX_LENGTH)]


class Login(Section):
    """A user's name and password."""

    name: str = Field(max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00-\x1f]*$")
    password: _Password


class PasswordChange(Section):
    """The password as it is, and as it is to be."""

    old: _Password
    new: _Password


@router.post(
    "/session",
    status_code=204,
    dependencies=PUBLIC,
    responses=problems(429),
    openapi_extra=takes(Login, required=False),
)
def sign_in(
    request: Request, gate: TheGate, note: AuditNote, login: Annotated[Login | None, small_body(Login, required=False)]
) -> Response:
    """Trade a name and password for a cookie. With no body, trade the token or a key for a cookie that only reads."""
    response, caller, accounts = Response(status_code=204), request.state.caller, gate.directory.roster.accounts
    if login is None and gate.is_open:
        return response
    note.action = "signed_in"
    if login is None:
        if caller is None or bearer_of(request) is None:
            return gate.refusal("send a name and password, or the token as 'Authorization: Bearer TOKEN'")
        gate.sign_in(request, response, accounts[id_of(caller.name)] if caller.type == "key" else None)
        return response
    # An unknown name is left out of the audit, as it may be a password typed into the wrong field.
    note.who = accounts[id_of(login.name)].name if id_of(login.name) in accounts else NOBODY
    if (account := gate.directory.check_password(login.name, login.password)) is None:
        return gate.refusal("the name or the password is wrong")
    request.state.caller, note.who = account.caller, None
    gate.sign_in(request, response, account)
    return response


@router.delete("/session", status_code=204, dependencies=PUBLIC)
def sign_out(request: Request, response: Response, gate: TheGate, note: AuditNote) -> None:
    """End the cookie's session."""
    if request.state.caller and not gate.is_open:
        note.action = "signed_out"
    gate.sign_out(request, response)


@router.put(
    "/me/password",
    status_code=204,
    dependencies=needs("viewer", "site"),
    responses=problems(429),
    openapi_extra=takes(PasswordChange),
)
def change_password(
    request: Request,
    response: Response,
    gate: TheGate,
    caller: Asker,
    note: AuditNote,
    change: Annotated[PasswordChange, small_body(PasswordChange)],
) -> None:
    """Change one's own password. One's other sessions end."""
    note.detail = "their own password"
    if caller.type != "password":
        raise HTTPException(400, "only a user who has signed in with a password has one to change")
    if gate.directory.check_password(caller.name, change.old) is None:
        raise HTTPException(403, "the present password is wrong")
    gate.sign_in(request, response, gate.directory.reset(caller.name, change.new)[0])
