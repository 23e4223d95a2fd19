"""Whose a deployment's files are, and whom its containers run as."""

import os
from pathlib import Path

#: The user of both images.
CONTAINER_UID = 1883


def container_user(folder: Path) -> str:
    """Have the containers run as the owner of the files, but never as root."""
    owner = folder.stat()
    return f"{owner.st_uid}:{owner.st_gid}" if owner.st_uid else f"{CONTAINER_UID}:{CONTAINER_UID}"


def hand_over(folder: Path) -> None:
    """In a deployment that root owns, give the containers' user the files that are private or that it writes."""
    if not folder.stat().st_uid and hasattr(os, "chown"):
        inside = (path for name in ("credentials", "site") for path in (folder / name).rglob("*"))
        for path in [folder / "history", folder / "site", *inside]:
            os.chown(path, CONTAINER_UID, CONTAINER_UID, follow_symlinks=False)
