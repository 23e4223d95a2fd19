"""The three-way merge of one value: what only one side has changed is kept, and what both have is a clash."""

from typing import Any, Literal

from crossfix.files.toml_rewrite import Values

Side = Literal["mine", "theirs"]

#: Tables whose keys make sense only together.
_WHOLE = ("plan", "floor_plan", "calibration", "prior", "world")
#: Lists whose items can be changed one at a time: corners, and the area's limits along each axis.
_BY_ITEM = ("line_m", "polygon_m", "min_m", "max_m")


class Referee:
    """Decides clashes for the `winner`, and remembers them. None stands for a value that is not there."""

    def __init__(self, winner: Side) -> None:
        self.winner = winner
        #: In words, what both sides have changed in different ways.
        self.clashes: list[str] = []

    def decide(self, mine: Any, theirs: Any, what: str) -> Any:
        """Note a clash, and return the winner's value."""
        if what not in self.clashes:
            self.clashes.append(what)
        return mine if self.winner == "mine" else theirs

    def merge(self, base: Any, mine: Any, theirs: Any, what: str, key: str = "") -> Any:
        """Return what `base` becomes with both sides' changes. `key` is the one that holds it."""
        if mine == base:
            return theirs
        if theirs in (base, mine):
            return mine
        if isinstance(mine, dict) and isinstance(theirs, dict) and key not in _WHOLE:
            return self._merge_tables(base or {}, mine, theirs, what)
        if key in _BY_ITEM and base and mine and theirs and len(base) == len(mine) == len(theirs):
            trial = Referee(self.winner)
            items = [trial.merge(*each, what) for each in zip(base, mine, theirs, strict=True)]
            if not trial.clashes:
                return items
        return self.decide(mine, theirs, what)

    def _merge_tables(self, base: Values, mine: Values, theirs: Values, what: str) -> Values:
        merged = {key: self.merge(base.get(key), mine.get(key), theirs.get(key), what, key) for key in theirs | mine}
        return {key: value for key, value in merged.items() if value is not None}
