"""The `crossfix` command."""

import os
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from crossfix import commands
from shared.errors import InputError

#: The extra that brings each package which the base install lacks.
EXTRAS = {
    **dict.fromkeys(("onnx", "optuna", "torch"), "train"),
    **dict.fromkeys(("amqtt", "cryptography", "fastapi", "matplotlib", "prometheus_client", "scipy"), "server"),
    **dict.fromkeys(("psutil", "shapely", "sqlalchemy", "starlette", "tomlkit", "uvicorn"), "server"),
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


def main() -> None:
    """Run a command, and show the user's mistakes without a traceback."""
    # The matrices are small, so BLAS threads only fight the other processes of a site for cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="crossfix")
    except InputError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        sys.exit(f'error: this command needs {error.name}. In the Crossfix folder, run: pip install ".[{extra}]"')
