"""Reading a site file."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from crossfix.shared.errors import InputError
from crossfix.shared.site.schema import explain
from crossfix.shared.site.site import Site

MAX_FILE_BYTES = 8 << 20


def load_site(path: str | Path) -> Site:
    """Read and check a site file."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: a site file may hold at most {MAX_FILE_BYTES >> 20} MB")
        site = Site.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a TOML file in UTF-8: {error}") from error
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
    site._folder = path.parent
    return site
