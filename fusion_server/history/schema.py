"""The history's tables, as the last of the migrations leaves them."""

import sqlalchemy as sa

SCHEMA_VERSION = 11

#: Names hold no control characters, so this can stand between them.
SEPARATOR = "\n"


class ZoneNames(sa.TypeDecorator[tuple[str, ...]]):
    """Names in one text cell, with a separator before and after each."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: tuple[str, ...] | None, dialect: sa.Dialect) -> str:
        """Join names."""
        return SEPARATOR.join(["", *(value or ()), ""])

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> tuple[str, ...]:
        """Split them."""
        return tuple((value or "").split(SEPARATOR)[1:-1])


tables = sa.MetaData()
meta = sa.Table(
    "crossfix_meta",
    tables,
    sa.Column("schema_version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("last_event_id", sa.BigInteger, nullable=False),
    sa.Column("site", sa.Text),  # The name of the site, once a server has claimed the history.
    sa.Column("erasures", sa.BigInteger, nullable=False),  # It rises when `erased` changes.
    sa.Column("assets_stamp", sa.BigInteger, nullable=False),  # It changes when `assets` does.
)
positions = sa.Table(
    "crossfix_positions",
    tables,
    sa.Column("tag", sa.Text, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("time_s", sa.Double, nullable=False),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("x_m", "y_m", "z_m", "radius95_m")),
    sa.Column("anchors", sa.Integer, nullable=False),
    sa.Column("zones", ZoneNames, nullable=False),
    sa.Column("floor", sa.Text, nullable=False),
    sa.Column("inside", sa.Boolean, nullable=False),
    sa.PrimaryKeyConstraint("tag", "time_s", "sequence"),
    sa.Index("crossfix_positions_by_time", "time_s"),
    sqlite_with_rowid=False,
)
events = sa.Table(
    "crossfix_events",
    tables,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("tag", sa.Text, nullable=False),
    sa.Column("zone", sa.Text),
    sa.Column("zones", ZoneNames, nullable=False),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("time_s", "x_m", "y_m")),
    sa.Column("floor", sa.Text, nullable=False),
    sa.Column("inside", sa.Boolean, nullable=False),
    # A commit whose answer was lost is sent again, perhaps under new ids. This keeps its events from doubling.
    sa.Index("crossfix_events_once", "tag", "time_s", "type", sa.text("coalesce(zone, '')"), unique=True),
    sa.Index("crossfix_events_by_time", "time_s"),
    sqlite_with_rowid=False,
)
#: A `waiting` row is a condition that has not lasted long enough for an alert. It keeps its time over a restart.
#: `name` is always null, and a message begins with the tag's id.
alerts = sa.Table(
    "crossfix_alerts",
    tables,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("waiting", sa.Boolean, nullable=False),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("type", "rule", "message")),
    *(sa.Column(name, sa.Text) for name in ("tag", "name", "zone", "anchor", "cause", "floor")),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("since_s", "time_s")),
    *(sa.Column(name, sa.Double) for name in ("x_m", "y_m", "acknowledged_s", "cleared_s", "ended_s")),
    sa.Column("zones", ZoneNames),
    *(sa.Column(name, sa.Text) for name in ("acknowledged_by", "cleared_by")),
    sa.Index("crossfix_alerts_by_time", "time_s"),
    sa.Index("crossfix_alerts_by_tag", "tag", "id"),
    sa.Index("crossfix_alerts_by_end", "ended_s", "id"),
    sqlite_with_rowid=False,
)
#: A row is all that a tag had said of itself by then.
telemetry = sa.Table(
    "crossfix_telemetry",
    tables,
    sa.Column("tag", sa.Text, nullable=False),
    sa.Column("time_s", sa.Double, nullable=False),
    *(sa.Column(name, sa.Double) for name in ("battery_percent", "battery_v", "temperature_c")),
    *(sa.Column(name, sa.Boolean) for name in ("battery_low", "moving")),
    sa.PrimaryKeyConstraint("tag", "time_s"),
    sa.Index("crossfix_telemetry_by_time", "time_s"),
    sqlite_with_rowid=False,
)
presses = sa.Table(
    "crossfix_presses",
    tables,
    sa.Column("id", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("tag", "button")),
    sa.Column("zones", ZoneNames, nullable=False),
    sa.Column("packet", sa.BigInteger),
    sa.Column("time_s", sa.Double, nullable=False),
    *(sa.Column(name, sa.Double) for name in ("x_m", "y_m", "seen_s")),
    sa.Column("floor", sa.Text),
    sa.Column("inside", sa.Boolean),
    sa.Index("crossfix_presses_by_time", "time_s"),
    sa.Index("crossfix_presses_by_tag", "tag", "time_s"),
    sqlite_with_rowid=False,
)
#: The tables whose rows expire by their `time_s`.
DATED = (positions, events, alerts, telemetry, presses)
#: A visit that goes on has infinity as its end. One with an empty zone is to the outside.
visits = sa.Table(
    "crossfix_visits",
    tables,
    *(sa.Column(name, sa.Text, nullable=False) for name in ("tag", "zone")),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("start_s", "end_s")),
    sa.Column("floor", sa.Text, nullable=False),
    sa.PrimaryKeyConstraint("tag", "zone", "start_s"),
    # It holds every column, or SQLite would fetch each row from the table before it applies a filter.
    sa.Index("crossfix_visits_by_start", "start_s", "tag", "zone", "end_s", "floor"),
    sa.Index("crossfix_visits_by_end", "tag", "end_s"),
    sqlite_with_rowid=False,
)
#: The slots of time in which each zone and floor has positions: see `places.py`.
places = sa.Table(
    "crossfix_places",
    tables,
    *(sa.Column(name, sa.Text, nullable=False) for name in ("kind", "name")),
    sa.Column("slot", sa.BigInteger, nullable=False),
    sa.PrimaryKeyConstraint("kind", "name", "slot"),
    sa.Index("crossfix_places_by_slot", "slot"),
    sqlite_with_rowid=False,
)
#: What users have entered about assets. It never expires.
assets = sa.Table(
    "crossfix_assets",
    tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text),
    sa.Column("kind", sa.Text),
    sa.Column("labels", sa.JSON, nullable=False),
)
#: Which asset bore a tag when, if any. A tag's periods cover all time, or it has none.
periods = sa.Table(
    "crossfix_periods",
    tables,
    sa.Column("tag", sa.Text, nullable=False),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("start_s", "end_s")),
    sa.Column("asset", sa.Text),
    sa.PrimaryKeyConstraint("tag", "end_s"),
    sqlite_with_rowid=False,
)
#: Daily totals: see `totals.py`.
totals = sa.Table(
    "crossfix_totals",
    tables,
    sa.Column("block", sa.Integer, nullable=False),
    sa.Column("tag", sa.Text, nullable=False),
    sa.Column("since_s", sa.Double, nullable=False),
    *(sa.Column(name, sa.LargeBinary, nullable=False) for name in ("days", "stays")),
    sa.Column("odometer", sa.LargeBinary),
    sa.PrimaryKeyConstraint("block", "tag", "since_s"),
    sa.Index("crossfix_totals_by_tag", "tag"),
)
#: One row, about the totals.
summing = sa.Table(
    "crossfix_summing",
    tables,
    sa.Column("stamp", sa.BigInteger, nullable=False),  # It rises with every change to them.
    sa.Column("summed_s", sa.Double),  # They cover the time before this.
    sa.Column("late_s", sa.Double),  # They must be summed anew from this time on.
    sa.Column("zones", sa.JSON, nullable=False),  # The names that they refer to by index.
    sa.Column("pace", sa.JSON),  # That of their expiry.
)
#: The tags that have not been lost, which a restarted server takes up again.
present = sa.Table("crossfix_present", tables, sa.Column("tag", sa.Text, primary_key=True))
#: The servers that are writing: see `Claim`.
writers = sa.Table(
    "crossfix_writers",
    tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.BigInteger, nullable=False),
    sa.Column("partitions", sa.JSON, nullable=False),
    sa.Column("partition_count", sa.Integer, nullable=False),
    sa.Column("beats", sa.BigInteger, nullable=False),
)
#: When tags were deleted, so that rows still in some worker's queue stay out. A digest stands in for the deleted id.
erased = sa.Table(
    "crossfix_erased",
    tables,
    sa.Column("tag_digest", sa.Text, primary_key=True),
    sa.Column("time_s", sa.Double, nullable=False),
)
#: Likewise, the periods of earlier bearers that were deleted.
erased_periods = sa.Table(
    "crossfix_erased_periods",
    tables,
    sa.Column("tag_digest", sa.Text, nullable=False),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("start_s", "end_s")),
    sa.PrimaryKeyConstraint("tag_digest", "start_s", "end_s"),
)
#: One row, the `ExpiryPace` of expiry, from when a server has first run.
expiry = sa.Table(
    "crossfix_expiry",
    tables,
    *(sa.Column(name, sa.Double, nullable=False) for name in ("before_s", "held_s", "leap_s", "waited_s")),
)
#: The time of a tag's last position, while it has others with later times because the clock was set back.
rewound = sa.Table(
    "crossfix_rewound",
    tables,
    sa.Column("tag", sa.Text, primary_key=True),
    sa.Column("time_s", sa.Double, nullable=False),
)
#: One row: what the site has learned, as JSON, and the sample that it learns from, as JSON packed by zlib.
learning = sa.Table(
    "crossfix_learning",
    tables,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("stamp", sa.BigInteger, nullable=False),  # It changes when the row does.
    sa.Column("knowledge", sa.Text, nullable=False),
    sa.Column("sample", sa.LargeBinary),
)
#: Users and API keys: see `Account`. `id` is the name, without letter case.
accounts = sa.Table(
    "crossfix_accounts",
    tables,
    sa.Column("id", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "type", "role")),
    sa.Column("kinds", sa.JSON, nullable=False),
    sa.Column("history", sa.Boolean, nullable=False),
    sa.Column("proof", sa.Text, nullable=False),
    sa.Column("created_s", sa.Double, nullable=False),
)
#: Signed-in browsers, by the SHA-256 digest of their cookie.
sessions = sa.Table(
    "crossfix_sessions",
    tables,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("account", sa.Text, nullable=False),
    sa.Column("expires_s", sa.Double, nullable=False),
)
#: One row, from when the first account is added. It changes when `accounts` or `sessions` does.
accounts_stamp = sa.Table(
    "crossfix_accounts_stamp",
    tables,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("stamp", sa.BigInteger, nullable=False),
)
#: How many passwords have been tried for a name since the last right one, and when the last was.
guesses = sa.Table(
    "crossfix_guesses",
    tables,
    sa.Column("name_digest", sa.Text, primary_key=True),
    sa.Column("count", sa.Integer, nullable=False),
    sa.Column("time_s", sa.Double, nullable=False),
)
#: See `Entry`. Rows are only ever added. `words` is the text that a search looks in.
audit = sa.Table(
    "crossfix_audit",
    tables,
    sa.Column("time_s", sa.Double, nullable=False),
    sa.Column("nonce", sa.BigInteger, nullable=False),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("who", "action", "request", "words")),
    *(sa.Column(name, sa.Text) for name in ("role", "address", "tag", "detail")),
    sa.Column("any_tag", sa.Boolean, nullable=False),
    sa.Column("status", sa.Integer),
    sa.PrimaryKeyConstraint("time_s", "nonce"),
    sqlite_with_rowid=False,
)
#: Tags' secrets: see `TagKeys`. `counter` is the highest that has been heard under `bthome_key`, or -1.
keys = sa.Table(
    "crossfix_keys",
    tables,
    sa.Column("tag", sa.Text, primary_key=True),
    *(sa.Column(name, sa.LargeBinary) for name in ("irk", "bthome_key")),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("entry", "counter", "stamp")),
)
#: The webhooks and e-mails that have lately been delivered: see `deliveries.py`.
deliveries = sa.Table(
    "crossfix_deliveries",
    tables,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("receiver", "letter")),
    sa.Column("time_s", sa.Double, nullable=False),
)
