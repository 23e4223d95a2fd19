"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shared.errors import InputError

DEFAULT_BROKER = "mqtt://127.0.0.1:1883"

SiteFile = Annotated[Path, Argument(metavar="SITE", help="The site file (TOML).")]
RecordingFile = Annotated[Path, Argument(metavar="RECORDING", help="A recording: Parquet, CSV or JSON Lines.")]
RecordingFiles = Annotated[list[Path], Argument(metavar="RECORDING...", help="Recordings: Parquet, CSV or JSON Lines.")]
Model = Annotated[Path | None, Option(metavar="BUNDLE", help="A bundle from `crossfix train`.")]
EngineName = Annotated[str | None, Option(metavar="NAME", help="likelihood (the default without --model) or pdda.")]
Broker = Annotated[str, Option(metavar="URL", help="mqtt://[USER:PASSWORD@]HOST[:PORT], or mqtts:// for TLS.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]


def refuse_overwrite(out: Path, *inputs: Path) -> None:
    """Stop a command from replacing a file that it reads."""
    if out.resolve() in [path.resolve() for path in inputs]:
        raise InputError(f"{out} is also an input, and would be lost: choose another --out")
