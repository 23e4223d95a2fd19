"""Every tag's name, kind and labels, in memory."""

import threading
import zlib
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import orjson

_NO_LABELS: Mapping[str, str] = MappingProxyType({})


class Asset(NamedTuple):
    """What is known of the thing that a tag is fixed to."""

    name: str | None = None
    kind: str | None = None
    labels: Mapping[str, str] = _NO_LABELS

    def matches(self, kind: str | None = None, labels: Mapping[str, str] = _NO_LABELS) -> bool:
        """Whether it is of some kind (None is any) and has all of some labels. Letter case does not count."""
        return (kind is None or _same(self.kind, kind)) and all(
            _same(self.labels.get(key), value) for key, value in labels.items()
        )


UNKNOWN = Asset()


class Registry:
    """The assets that users have entered, laid over the names in the site file's `[tags]`.

    Safe to use from any thread. Reading takes no lock, since the dictionaries are replaced and never changed.
    """

    def __init__(self, site_names: Mapping[str, str]) -> None:
        #: What users have entered, by tag id.
        self.entered: dict[str, Asset] = {}
        #: Every tag that has a name, a kind or a label. It is a new object after each change.
        self.by_tag: dict[str, Asset] = {}
        #: The names alone.
        self.names: dict[str, str] = {}
        #: A checksum of `by_tag`, the same on every server that has the same assets.
        self.revision = ""
        self._writing = threading.Lock()
        self.reconfigure(site_names)

    def of(self, tag: str) -> Asset:
        """Return a tag's asset, which is empty for a tag that nobody has described."""
        return self.by_tag.get(tag, UNKNOWN)

    def reconfigure(self, site_names: Mapping[str, str]) -> None:
        """Take the names of a changed site file."""
        self.site_names = site_names
        self.update({})

    def update(self, changes: Mapping[str, Asset]) -> None:
        """Replace what was entered for some tags. An empty asset removes it."""
        with self._writing:
            self.entered = {tag: asset for tag, asset in {**self.entered, **changes}.items() if any(asset)}
            by_tag = {tag: Asset(name) for tag, name in self.site_names.items()}
            for tag, asset in self.entered.items():
                by_tag[tag] = asset if asset.name else asset._replace(name=self.site_names.get(tag))
            self.by_tag, self.names = by_tag, {tag: asset.name for tag, asset in by_tag.items() if asset.name}
            plain = {tag: (name, kind, dict(labels)) for tag, (name, kind, labels) in by_tag.items()}
            self.revision = f"{zlib.crc32(orjson.dumps(plain, option=orjson.OPT_SORT_KEYS)):08x}"


def _same(text: str | None, wanted: str) -> bool:
    return text is not None and text.casefold() == wanted.casefold()
