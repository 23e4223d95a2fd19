"""What `locate` and `evaluate` say when their positions are few, or cannot be right."""

from collections.abc import Iterator
from pathlib import Path

from crossfix.joining.recordings import read_joined
from crossfix.locating.engine import Engine
from crossfix.ops.doctor.verdicts import Verdict
from crossfix.survey.diagnosis.layout import wrong_units
from crossfix.survey.diagnosis.reach import FEW_ANSWERED, boards_facing_away, why_unanswered
from crossfix.survey.folds import some_of

#: Reasons are sought in this many fixes, from the start of the recording.
_FIXES = 1000


def explain(engine: Engine, recording: Path, answered: float) -> Iterator[str]:
    """Yield lines on the faults that spoil every position and, if the share `answered` is low, on why it is."""
    site, joined = engine.site, next(read_joined(engine.site, recording))
    joined = joined[some_of(len(joined), _FIXES)]
    faults = [*wrong_units(site)] or [*boards_facing_away(site, joined.reports)]
    yield from (str(Verdict.of(fault)) for fault in faults)
    if answered >= FEW_ANSWERED or faults:
        return
    unanswered = joined[~engine.locate(joined).answered]
    reasons = why_unanswered(site, unanswered) if len(unanswered) else []
    if engine.needs:
        reasons.append(f"the {engine.name} engine needs {engine.needs}")
    yield f"Few fixes got a position. Of the rest: {'; '.join(reasons)}." if reasons else "Few fixes got a position."
    yield "`crossfix doctor` checks the site file against the recording."
