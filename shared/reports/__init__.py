"""What anchors measure: reports, their grouping into fixes, and recordings of them."""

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
