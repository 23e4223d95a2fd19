"""Writing a bundle into a folder that may hold an earlier one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from crossfix.shared.bundles.bundle import MANIFEST, read_manifest
from crossfix.shared.bundles.manifests import Manifest
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import OutputFile, claim, write_files


@dataclass(frozen=True)
class BundleFolder:
    """A folder that a command is to write a bundle to."""

    path: Path
    #: "train" or "export".
    command: str
    force: bool = False

    def earlier(self) -> Manifest | None:
        """Return the manifest of the bundle that is there, if one is."""
        try:
            return read_manifest(self.path)
        except InputError:
            return None

    def check(self) -> None:
        """Refuse a folder that is in other use or cannot be written, and a bundle that is not the command's own."""
        earlier = self.earlier()
        if earlier is None and not self.force and any(self.path.glob("[!.]*")):
            raise InputError(f"{self.path} holds files that are not a bundle; choose a new or empty folder for --out")
        for name in (MANIFEST, *(earlier.files if earlier else ())):
            self._claim(name)

    def write(self, files: Mapping[str, bytes]) -> None:
        """Put files in the earlier bundle's place once all are on the disk. Files of no bundle stay."""
        self.check()
        earlier = self.earlier()
        manifest_last = sorted(files, key=lambda name: name == MANIFEST)
        write_files({self._claim(name): files[name] for name in manifest_last})
        for name in set(earlier.files if earlier else ()).difference(files):
            (self.path / name).unlink(missing_ok=True)

    def _claim(self, name: str) -> OutputFile:
        # A bundle without stamps is a copy. `train` may take it, since it compares the scores.
        return claim(self.path / name, self.command, force=self.force, recognise=lambda _: self.command == "train")
