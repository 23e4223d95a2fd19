"""Every kind of measurement. A new one is a file in this package, and an entry here."""

from crossfix.radio.iq import IqKind
from crossfix.radio.kind import Kind
from crossfix.radio.levels import LevelKind
from crossfix.radio.mixture import MixtureKind

KINDS: tuple[type[Kind], ...] = (IqKind, MixtureKind, LevelKind)
