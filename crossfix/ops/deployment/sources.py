"""Where each deployed anchor gets its reports from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crossfix.ops.deployment.gateways import MAKES
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.site import Site

#: The sources that give only levels.
LEVEL_SOURCES = ("bluetooth", *MAKES)
SOURCES = ("silabs", "ublox", "report", *LEVEL_SOURCES)
DEFAULT_INPUT = "/dev/ttyUSB0"
_INPUT = re.compile(r"(?:(?P<anchor>.+)=)?(?P<where>(?:/|udp://)[\w/.:\[\]+@-]+)", re.ASCII)


@dataclass(frozen=True)
class Sources:
    """The options of `crossfix init` that choose the anchors' sources."""

    name: str | None = None
    #: u-blox inputs: WHERE for all anchors, or ID=WHERE for one.
    inputs: Sequence[str] = ()
    baud: int | None = None

    def options(
        self, site: Site, anchor_ids: list[str] | None = None, present: Mapping[str, str] | None = None
    ) -> list[str]:
        """Return the options of `crossfix anchor` for some ids, or else for the site's anchors.

        An anchor that is given an input is a u-blox. A radio that the site lacks is taken to be like its first anchor.
        `present` holds the options that some ids have now. They keep whatever is not given.
        """
        present = present or {}
        names = site.anchor_ids if anchor_ids is None else anchor_ids
        if self.name is not None and self.name not in SOURCES:
            raise InputError(f"unknown source {self.name!r}; {suggest(self.name, SOURCES)}")
        inputs: dict[str | None, str] = {}
        for entry in self.inputs:
            if not (match := _INPUT.fullmatch(entry)):
                raise InputError(f"--input {entry!r} must be a device such as /dev/ttyUSB2, or udp://HOST:PORT")
            if (name := match["anchor"]) and name not in names:
                raise InputError(f"--input {entry!r}: there is no anchor {name!r} to write; {suggest(name, names)}")
            inputs[name] = match["where"]
        if None in inputs and self.name not in (None, "ublox"):
            raise InputError(f"--input is for u-blox anchors, not for --source {self.name}")
        options = [
            (None if name in inputs else self._of_gateway(site, name, present.get(name, "")))
            or self._of(site, site.anchor_index.get(name, 0), inputs.get(name, inputs.get(None)), present.get(name, ""))
            for name in names
        ]
        if self.baud and not any("--baud" in each for each in options):
            raise InputError("--baud is for u-blox anchors: give --source ublox")
        return options

    def _of_gateway(self, site: Site, name: str, present: str) -> str | None:
        """Return the option of an id that gives only levels. A source of angles does not concern it."""
        anchor = site.anchors[site.anchor_index[name]] if name in site.anchor_index else None
        if self.name == "report" or (anchor and anchor.array):
            return None
        if self.name in LEVEL_SOURCES and not (anchor and source_in(present) in ("silabs", "ublox")):
            return f"--source {self.name}"
        if source_in(present) in LEVEL_SOURCES:
            return present
        return "--source bluetooth" if anchor and anchor.measures == ("level",) and not present else None

    def _of(self, site: Site, anchor: int, where: str | None, present: str) -> str:
        had = dict(re.findall(r"--(source|input|baud) (\S+)", present))
        name = "ublox" if where else (self.name not in LEVEL_SOURCES and self.name) or had.get("source")
        if name == "ublox" and (where or self.baud or name != had.get("source")):
            baud = self.baud or had.get("baud")
            return f"--source ublox --input {where or had.get('input', DEFAULT_INPUT)}" + f" --baud {baud}" * bool(baud)
        if present and name == had.get("source"):
            return present
        array = site.array_of(anchor)
        if name == "silabs" or (name is None and array and array.board):
            return "--source silabs --source-broker mqtt://127.0.0.1:1883"
        return "--source report"


def source_in(options: str) -> str:
    """Return the name of the source in some options of `crossfix anchor`, or "" if they are empty."""
    return "".join(options.split()[1:2])
