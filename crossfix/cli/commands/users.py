"""`crossfix users`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from crossfix.fusion_server.accounts.account import Account

command = typer.Typer(
    help="Manage users and API keys. A running server follows within a second.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Name = Annotated[str, Argument(metavar="NAME", help="The user's or the key's name.")]
History = Annotated[
    str | None,
    Option(
        metavar="PATH|URL",
        envvar="CROSSFIX_HISTORY",
        help="The history that holds the accounts. By default that of the site or deployment in this folder.",
    ),
]
Kinds = Annotated[
    list[str] | None, Option("--kind", metavar="KIND", help="Show only assets of this kind. Repeat it for more.")
]
LiveOnly = Annotated[bool, Option("--live-only", help="Show live positions, and no history.")]


@command.command()
def add(
    name: Name,
    role: Annotated[str, Option("--role", metavar="ROLE", help="viewer, operator, installer or admin.")],
    kinds: Kinds = None,
    live_only: LiveOnly = False,
    key: Annotated[bool, Option("--key", help="Make an API key for a program, in place of a user.")] = False,
    history: History = None,
) -> None:
    """Add a user or a key. The password is asked for or read from a pipe; with none, a random one is printed."""
    from crossfix.fusion_server.accounts.account import grant_of
    from crossfix.ops.accounts import managing

    grant = grant_of(role=role.lower(), kinds=kinds or None, history=not live_only)
    with managing(history, may_create=True) as manager:
        password = None if key else _password()
        account, secret = manager.directory.add(name, "key" if key else "password", grant, password)
        typer.echo(manager.record("add", "added", account))
        _show(account, secret, password)


@command.command("list")
def list_(history: History = None) -> None:
    """List the users and keys."""
    from crossfix.ops.accounts import managing

    with managing(history) as manager:
        typer.echo("\n".join(account.describe() for account in manager.directory.listed()) or "There are none.")


@command.command()
def change(
    name: Name,
    role: Annotated[str | None, Option("--role", metavar="ROLE", help="The new role.")] = None,
    kinds: Kinds = None,
    live_only: LiveOnly = False,
    no_limits: Annotated[bool, Option("--no-limits", help="Lift the limits that are not given here.")] = False,
    history: History = None,
) -> None:
    """Change the role or the limits of a user or key. What is left out stays."""
    from crossfix.ops.accounts import managing

    changes: dict[str, object] = {"kinds": None, "history": True} if no_limits else {}
    changes |= {key: value for key, value in (("role", role and role.lower()), ("kinds", kinds)) if value}
    changes |= {"history": False} if live_only else {}
    with managing(history) as manager:
        typer.echo(manager.record("change", "changed", manager.directory.change(name, **changes)))


@command.command()
def reset(name: Name, history: History = None) -> None:
    """Replace a password, as `add` takes it, or a key. The account's sessions end."""
    from crossfix.ops.accounts import managing

    with managing(history) as manager:
        password = _password() if manager.directory.find(name).type == "password" else None
        account, secret = manager.directory.reset(name, password)
        typer.echo(manager.record("reset", "reset", account))
        _show(account, secret, password)


@command.command()
def remove(name: Name, history: History = None) -> None:
    """Remove a user or revoke a key."""
    from crossfix.ops.accounts import managing

    with managing(history) as manager:
        typer.echo(manager.record("remove", "removed", manager.directory.remove(name)))


def _password() -> str | None:
    if sys.stdin.isatty():
        question = "Password (or Enter for a random one)"
        return typer.prompt(question, default="", show_default=False, hide_input=True, confirmation_prompt=True) or None
    return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n") or None


def _show(account: "Account", secret: str, password: str | None) -> None:
    if password is None:
        typer.echo(f"Its {'key' if account.type == 'key' else 'password'}, which is not shown again:\n{secret}")
