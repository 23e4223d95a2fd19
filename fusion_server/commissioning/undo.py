"""Going back to the revision that ran before, however it was replaced: in the editor, by hand, or by `train`.

The site file stays the truth, so an undo is a save like any other, and is rolled out in the same way.
"""

from contextlib import suppress
from typing import NamedTuple

from crossfix.files.toml_rewrite import Values
from crossfix.fusion_server.commissioning.rollout import Shipment
from crossfix.fusion_server.editing.store import ConflictError, SiteStore
from crossfix.locating.engine import NeuralEngine
from crossfix.shared.bundles.bundle import Bundle, load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import write_files
from crossfix.shared.site import BUILTIN, Site
from crossfix.shared.site.file import site_of


class Ran(NamedTuple):
    """A revision that the server has run."""

    site: Site
    #: The site file's keys as written. None if the file had changed again by the time they were read.
    values: Values | None
    bundle: Bundle | None

    @property
    def key(self) -> tuple[str, str | None]:
        """What tells it from another."""
        return self.site.revision, self.bundle.manifest.id if self.bundle else None


class Undo:
    """Remembers the last two revisions, until the server stops. `overridden` says that it was given `--model`."""

    def __init__(self, store: SiteStore, *, overridden: bool) -> None:
        self._store, self._overridden = store, overridden
        self._seen: Shipment | None = None
        self._present: Ran | None = None
        self.previous: Ran | None = None

    def follow(self, running: Shipment) -> None:
        """Note the revision that runs now."""
        if running is self._seen:
            return
        bundle = running.engine.bundle if isinstance(running.engine, NeuralEngine) else None
        ran = Ran(running.site, self._values_of(running.site), bundle)
        if self._present and self._present.key != ran.key:
            self.previous = self._present
        self._seen, self._present = running, ran

    def undo(self, revision: str) -> None:
        """Save the previous revision in place of the running one, which the caller takes to be `revision`."""
        previous, present, saved = self.previous, self._present, self._store.read()
        if previous is None or previous.values is None or present is None:
            raise ConflictError("there is no rollout to undo since the server started; restore a revision instead")
        if revision != present.site.revision or saved.values != present.values:
            raise ConflictError(f"{self._store.site_file} has been changed since revision {revision}")
        model = self._model_for(previous)
        kept = [each for each in self._store.revisions.all() if each.revision == previous.site.revision]
        if kept and model is None:  # This also brings back its comments, plans and prior.
            self._store.restore(kept[0].number, saved.version)
        else:
            values = previous.values | ({"model": model} if model else {})
            self._store.save(values, saved.version, f"Undid the rollout of {revision}")

    def _model_for(self, previous: Ran) -> str | None:
        """If a bundle's folder has been overwritten, write the bundle to a new one, and return that one's name."""
        if previous.bundle is None or (not self._overridden and previous.site.model_path == BUILTIN):
            return None
        if self._overridden:
            if self._present and previous.key[1] != self._present.key[1]:
                raise ConflictError("the bundle that --model names has been replaced: put its earlier files back")
            return None
        with suppress(InputError):
            if (path := previous.site.model_path) and load_bundle(path, previous.site).manifest.id == previous.key[1]:
                return None
        name = f"bundle-{previous.key[1]}"
        write_files({previous.site.folder / name / file: each for file, each in previous.bundle.files.items()})
        return name

    def _values_of(self, site: Site) -> Values | None:
        with suppress(InputError):
            values = self._store.read().values
            if site_of(values, self._store.site_file).revision == site.revision:
                return values
        return None
