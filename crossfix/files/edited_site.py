"""The contents of a site file after a program has changed its values: for the editor, `calibrate` and `plan`."""

import codecs
import os
from pathlib import Path

from crossfix.files.toml_rewrite import Origins, Values, rewrite
from crossfix.shared.errors import InputError
from crossfix.shared.site.file import parse_values
from crossfix.shared.site.site import BUILTIN


def edited(contents: bytes, values: Values, path: Path, origins: Origins | None = None) -> bytes:
    """Give a file new values, and keep its comments, line endings and byte-order mark. `path` is for messages."""
    text = rewrite(contents.decode("utf-8-sig").replace("\r\n", "\n"), values, origins)
    text = text.replace("\n", "\r\n") if b"\r\n" in contents else text
    result = codecs.BOM_UTF8 * contents.startswith(codecs.BOM_UTF8) + text.encode()
    if parse_values(result, path) != values:
        raise InputError(f"{path}: this change does not fit the way the file is written; make it by hand")
    return result


def keep_files_in_reach(values: Values, old_folder: Path, new_folder: Path) -> None:
    """Point the names of the bundle, the plans, the prior and the level map at the same files from another folder."""
    way_back = os.path.relpath(old_folder.resolve(), new_folder.resolve())
    plans = [values.get("floor_plan"), *(floor.get("plan") for floor in values.get("floors", ()))]
    places = [(values.get("prior"), "file"), *((plan, "image") for plan in plans)]
    if values.get("model", BUILTIN.name) != BUILTIN.name:
        places.append((values, "model"))
    if "level_map" in values:
        places.append((values, "level_map"))
    for table, key in places if way_back != os.curdir else ():
        if table:
            table[key] = Path(way_back, table[key]).as_posix()
