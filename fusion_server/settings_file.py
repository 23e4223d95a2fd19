"""Reading a TOML file of settings that holds secrets."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from crossfix.shared.errors import InputError
from crossfix.shared.site.schema import explain

Settings = TypeVar("Settings", bound=BaseModel)


def load_settings(path: Path, model: type[Settings]) -> Settings:
    """Read and check a file. No message quotes a value from it."""
    try:
        return model.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a TOML file in UTF-8: {error}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
