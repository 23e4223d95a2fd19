"""Writing every output file: whole or not at all, and never over something that the user would miss.

A command calls `claim` before its work starts, and hands the result to one of the writers here. They fill a hidden
file in the same folder, flush it to the disk and rename it, so neither a reader nor a power cut meets half a file.
A plain path in place of an `OutputFile` is a file that the program manages itself, and is replaced without a question.
"""

import glob
import os
import secrets
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from crossfix.shared.errors import InputError
from crossfix.shared.files.stamps import digest, read_stamp, write_stamp

#: A hidden file's name holds this much of its target's.
_NAME_LENGTH = 50


@dataclass(frozen=True)
class OutputFile:
    """A file that a command is to write."""

    path: Path
    #: The command's name, such as "locate".
    command: str
    #: Whether to replace a file that the command did not make.
    force: bool = False
    #: Tells whether a file without a stamp is safe to replace all the same, as an unedited copy is.
    recognise: Callable[[Path], bool] | None = None


Target = OutputFile | Path


def claim(
    path: Path,
    command: str,
    *,
    force: bool = False,
    inputs: Iterable[Path] = (),
    recognise: Callable[[Path], bool] | None = None,
) -> OutputFile:
    """Return an output, or refuse now what could not be written later. Not even `force` replaces one of `inputs`."""
    output = OutputFile(path, command, force, recognise)
    with _naming_faults(path):
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is also an input, and would be lost: choose another name for the output")
        _refuse_loss(output)
        tempfile.TemporaryFile(dir=next(folder for folder in _real(path).parents if folder.exists())).close()
    return output


def path_of(target: Target) -> Path:
    """Return where a target is written."""
    return target.path if isinstance(target, OutputFile) else target


@contextmanager
def staged(target: Target, *, private: bool = False) -> Iterator[Path]:
    """Give an empty hidden file to fill, which then takes the target's place. Only its owner reads a `private` one."""
    with _naming_faults(path_of(target)), _partial_file(target, private) as partial:
        yield partial
        _sync(partial)
        _refuse_loss(target)  # Again, since something else may have been saved there during the work.
        _sync_folder(_put_in_place(partial, target))


@contextmanager
def replacing(target: Target, *, private: bool = False) -> Iterator[IO[bytes]]:
    """As `staged`, but give an open stream."""
    with staged(target, private=private) as partial, partial.open("wb") as stream:
        yield stream


def write_files(files: Mapping[Target, bytes], *, private: bool = False) -> None:
    """Write files that belong together. All are on the disk before the first, in their order, takes its place."""
    with ExitStack() as stack:
        partials = {}
        for target, contents in files.items():
            with _naming_faults(path_of(target)):
                _refuse_loss(target, contents)
                partials[target] = partial = stack.enter_context(_partial_file(target, private))
                partial.write_bytes(contents)
                _sync(partial)
        folders = set()
        for target, partial in partials.items():
            with _naming_faults(path_of(target)):
                folders.add(_put_in_place(partial, target))
        for folder in folders:
            _sync_folder(folder)


def partial_files(path: Path) -> list[Path]:
    """Return the hidden files, being filled or left by a killed writer, of targets whose names begin as a path's."""
    return sorted(path.parent.glob(f".{glob.escape(path.name[:_NAME_LENGTH])}*.partial*"))


def _refuse_loss(target: Target, new_contents: bytes | None = None) -> None:
    """Refuse to replace anything but an empty file, the same contents, or the command's own untouched output."""
    path = path_of(target)
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'not an ordinary file'}")
    size = path.stat().st_size
    if not isinstance(target, OutputFile) or target.force or size == 0:
        return
    if new_contents is not None and len(new_contents) == size and path.read_bytes() == new_contents:
        return
    stamp = read_stamp(_real(path))
    if stamp is None:
        if target.recognise is not None and target.recognise(path):
            return
        cause = f"exists, and nothing shows that `crossfix {target.command}` made it"
    elif stamp.command != target.command:
        cause = f"was made by `crossfix {stamp.command}`, not by `crossfix {target.command}`"
    elif stamp.sha256 != digest(path):
        cause = f"has been changed since `crossfix {target.command}` made it"
    elif not path.stat().st_mode & stat.S_IWUSR:
        cause = "is read-only"
    else:
        return
    raise InputError(f"{path} {cause}. It is left as it is: choose another name, or add --force to replace it")


@contextmanager
def _partial_file(target: Target, private: bool) -> Iterator[Path]:
    """Make a hidden file beside the target, with a name that no other writer has, and remove it if it is left."""
    path = _real(path_of(target))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:_NAME_LENGTH]}.{secrets.token_hex(6)}.partial")
    partial.touch(0o600 if private else 0o666, exist_ok=False)
    try:
        if path.exists():  # Whoever could read the old file, such as a service's user, can read the new one.
            old = path.stat()
            with suppress(OSError, AttributeError):  # Only root may give a file away, and Windows has no `chown`.
                os.chown(partial, old.st_uid, old.st_gid)
            if not private:
                with suppress(PermissionError):  # FAT keeps no modes.
                    partial.chmod(stat.S_IMODE(old.st_mode) | stat.S_IWUSR)
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def _put_in_place(partial: Path, target: Target) -> Path:
    """Stamp and rename a finished file, and return its folder."""
    path = _real(path_of(target))
    if isinstance(target, OutputFile):
        write_stamp(target.command, partial, path)
    partial.replace(path)
    return path.parent


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # This makes a rename last, but not every system can flush a folder.
        _sync(folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _real(path: Path) -> Path:
    """Follow symbolic links, so that a link stays a link and the file behind it is the one replaced."""
    return Path(os.path.realpath(path))


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
