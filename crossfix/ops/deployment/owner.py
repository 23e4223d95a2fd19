"""Whose a deployment's files are, and whom its containers run as."""

import os
import stat
from pathlib import Path

#: The user of both images.
CONTAINER_UID = 1883


def container_user(folder: Path) -> tuple[int, int]:
    """Return the user and group that the containers run as: the owner of the folder, but never root."""
    owner = folder.stat()
    return (owner.st_uid, owner.st_gid) if owner.st_uid else (CONTAINER_UID, CONTAINER_UID)


def hand_over(folder: Path) -> None:
    """Let each service read its files, whatever the umask and whether or not root wrote them. Secrets stay private."""
    # An anchor's service runs as a user of its own, and systemd hands it the password.
    patterns = ("mosquitto.conf", "haproxy.cfg", "monitoring", "monitoring/*", "anchors/*/", "anchors/*/broker.crt")
    for path in (path for pattern in patterns for path in folder.glob(pattern)):
        mode, readable = stat.S_IMODE(path.stat().st_mode), 0o555 if path.is_dir() else 0o444
        if mode & readable != readable:
            path.chmod(mode | readable)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        # In a user's folder, all that root wrote there must be the user's.
        written = ("anchors", "docker-compose.yml", "mosquitto.conf", "haproxy.cfg", "monitoring")
        others = [name for name in written if folder.stat().st_uid and (folder / name).exists()]
        tops, user = [folder / name for name in ("credentials", "history", "site", *others)], container_user(folder)
        for path in [*tops, *(inside for top in tops for inside in top.rglob("*"))]:
            os.chown(path, *user, follow_symlinks=False)
