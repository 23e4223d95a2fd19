"""Prints docs/reference/commands.md from the commands themselves: `python -m crossfix.cli.reference`."""

import inspect
from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from crossfix.cli.app import app

_HEAD = """\
# Commands

<!-- Made by `python -m crossfix.cli.reference > docs/reference/commands.md`. Edit the commands' help instead. -->

`crossfix COMMAND --help` prints the same, and `crossfix --version` the release. Every option can also be set as a
variable: `--broker` is `CROSSFIX_BROKER`. [Files](recordings.md#files-that-commands-write)
says what a command replaces, and when it needs `--force`.
"""


def reference() -> str:
    """Return the page as Markdown."""
    group: Any = get_command(app)
    commands = sorted(group.commands.items())
    lines = [_HEAD, "| Command | |", "|---|---|"]
    lines += [f"| [`{name}`](#{name}) | {_cell(command.help.splitlines()[0])} |" for name, command in commands]
    for name, command in commands:
        if hasattr(command, "commands"):
            lines += ["", f"## {name}", "", command.help]
            for own_name, own in command.commands.items():
                lines += _section(f"{name} {own_name}", own, "###")
        else:
            lines += _section(name, command, "##")
    return "\n".join(lines) + "\n"


def _section(name: str, command: Any, heading: str) -> Iterator[str]:
    # In a command's help, a backspace character starts the lines that must not be wrapped: its examples.
    text, _, examples = inspect.cleandoc(command.help).partition("\b")
    parameters = [parameter for parameter in command.params if not parameter.hidden]
    usage = [_spelling(parameter) for parameter in parameters if parameter.required]
    usage += [f"[{_spelling(each)}]" for each in parameters if not each.required and each.param_type_name == "argument"]
    yield from ("", f"{heading} {name}", "", "```", " ".join(["crossfix", name, *usage]), "```", "", text.strip(), "")
    if examples:
        yield from ("```", examples.strip(), "```", "")
    yield from ("| | | Default |", "|---|---|---|")
    for parameter in parameters:
        yield f"| `{_cell(_spelling(parameter))}` | {_cell(parameter.help or '')} | {_default(parameter)} |"


def _spelling(parameter: Any) -> str:
    """Write a parameter as it is typed."""
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper()).strip("[]")
    names = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {parameter.metavar or 'VALUE'}"


def _default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    return "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"


def _cell(text: str) -> str:
    """Keep text from ending a table's cell, or being taken for an HTML tag."""
    return text.replace("|", r"\|").replace("<", "&lt;")


if __name__ == "__main__":
    print(reference(), end="")
