"""Where each deployed anchor gets its reports from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from crossfix.shared.errors import InputError, suggest
from crossfix.shared.site import Site

SOURCES = ("silabs", "ublox", "report")
DEFAULT_INPUT = "/dev/ttyUSB0"
_INPUT = re.compile(r"(?:(?P<anchor>.+)=)?(?P<where>(?:/|udp://)[\w/.:\[\]+@-]+)", re.ASCII)


@dataclass(frozen=True)
class Sources:
    """The options of `crossfix init` that choose the anchors' sources."""

    name: str | None = None
    #: u-blox inputs: WHERE for all anchors, or ID=WHERE for one.
    inputs: Sequence[str] = ()
    baud: int | None = None

    def options(self, site: Site) -> list[str]:
        """Return, by anchor, the options of `crossfix anchor`. An anchor that is given an input is a u-blox."""
        if self.name is not None and self.name not in SOURCES:
            raise InputError(f"unknown source {self.name!r}; {suggest(self.name, SOURCES)}")
        inputs: dict[int | None, str] = {}
        for entry in self.inputs:
            if not (match := _INPUT.fullmatch(entry)):
                raise InputError(f"--input {entry!r} must be a device such as /dev/ttyUSB2, or udp://HOST:PORT")
            inputs[site.index_of(match["anchor"]) if match["anchor"] else None] = match["where"]
        if None in inputs and self.name not in (None, "ublox"):
            raise InputError(f"--input is for u-blox anchors, not for --source {self.name}")
        if self.baud and not inputs and self.name != "ublox":
            raise InputError("--baud is for u-blox anchors: give --source ublox")
        return [self._of(site, anchor, inputs.get(anchor, inputs.get(None))) for anchor in range(len(site.anchors))]

    def _of(self, site: Site, anchor: int, where: str | None) -> str:
        array = site.array_of(anchor)
        if where or self.name == "ublox":
            return f"--source ublox --input {where or DEFAULT_INPUT}" + (f" --baud {self.baud}" if self.baud else "")
        if self.name == "silabs" or (self.name is None and array and array.board):
            return "--source silabs --source-broker mqtt://127.0.0.1:1883"
        return "--source report"
