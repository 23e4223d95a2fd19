"""The texts from which a deployment's files are made. In them, `@NAME@` stands for a value."""

import re
from pathlib import Path

from crossfix.shared.files.outputs import OutputFile

_FIELD = re.compile(r"@([A-Z]+)@")


def template(name: str) -> str:
    """Return one of the texts beside this module."""
    return (Path(__file__).parent / name).read_text()


def filled(text: str, **values: str) -> bytes:
    """Put in the values, which are named in lower case."""
    return _FIELD.sub(lambda match: values[match[1].lower()], text).encode()


def output(path: Path, *texts: str, force: bool) -> OutputFile:
    """Return a file of `init`. One without a stamp, as in a copy, is replaced only if it matches one of `texts`."""

    def unedited(path: Path) -> bool:
        shapes = (".*".join(map(re.escape, _FIELD.split(text)[::2])) for text in texts)
        return any(re.fullmatch(shape, path.read_text(errors="replace")) for shape in shapes)

    return OutputFile(path, "init", force, unedited)
