"""What anchors measure: reports, their columns, and batches of them grouped into fixes."""

from crossfix.shared.reports.reports import (
    NO_CHANNEL,
    NO_SEQUENCE,
    POLARIZATIONS,
    ROW_KINDS,
    Joined,
    Reports,
    arrange,
    group,
    join,
)

__all__ = ["NO_CHANNEL", "NO_SEQUENCE", "POLARIZATIONS", "ROW_KINDS", "Joined", "Reports", "arrange", "group", "join"]
