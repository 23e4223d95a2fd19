"""The `crossfix` command."""

import os
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

from crossfix.cli import commands
from crossfix.shared.errors import InputError

#: The extra that brings each package which the base install lacks.
EXTRAS = {
    **dict.fromkeys(("onnx", "optuna", "torch"), "train"),
    **dict.fromkeys(("amqtt", "cryptography", "fastapi", "matplotlib", "prometheus_client", "scipy"), "server"),
    **dict.fromkeys(("alembic", "psutil", "sqlalchemy", "starlette", "tomlkit", "uvicorn"), "server"),
    **dict.fromkeys(("argon2", "authlib", "ezdxf", "filelock", "httpx2", "itsdangerous", "PIL", "pypdfium2"), "server"),
}

app = typer.Typer(
    help="Indoor positions of Bluetooth tags. Every option can also be set as a variable: --broker is CROSSFIX_BROKER.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in iter_modules(commands.__path__):
    _command = import_module(f"{commands.__name__}.{_module.name}").command
    _name = _module.name.rstrip("_")
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_name)
    else:
        app.command(_name, context_settings={"auto_envvar_prefix": "CROSSFIX"})(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"crossfix {version('crossfix')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the release and stop.")
    ] = False,
) -> None:
    """Declare the options that come before a command."""


def main() -> None:
    """Run a command, and show the user's mistakes without a traceback."""
    # The matrices are small, so BLAS threads only fight the other processes of a site for cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="crossfix")
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"error: {error.filename}: {error.strerror}")
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        sys.exit(f'error: this command needs {error.name}. In the Crossfix folder, run: pip install ".[{extra}]"')
