"""Each model's log loss over time, beside that of the class prior."""

from itertools import pairwise

from tickpaper.report.results import HealthPoint
from tickpaper.storage.journal import Journal

POINTS = 300

_ROWS = "FROM health WHERE rowid > ? AND rowid <= ?"
# The limit keeps SQLite from parsing each row again for the outer query.
_MEANS = f"""
    SELECT max(time_ns), avg(loss), avg(prior) FROM (
        SELECT time_ns, json_extract(figures, '$.log_loss') AS loss,
            json_extract(figures, '$.prior_log_loss') AS prior {_ROWS} AND strategy = ? LIMIT -1
    ) WHERE loss NOT NULL AND prior NOT NULL
"""


def read_health(journal: Journal, start_ns: int, end_ns: int) -> dict[str, list[HealthPoint]]:
    """Each point is a mean over all symbols and a stretch of time. Grouping would sort millions of rows."""
    stretch_ns, rows = (end_ns - start_ns) // POINTS + 1, journal.row_counts()["health"]
    ends_ns = range((start_ns // stretch_ns + 1) * stretch_ns - 1, end_ns, stretch_ns)
    health: dict[str, list[HealthPoint]] = {}
    for span in pairwise([0, *(journal.rowid_at("health", at, rows) for at in ends_ns), rows]):
        for (name,) in journal.db.execute(f"SELECT DISTINCT strategy {_ROWS}", span).fetchall():
            [point] = journal.db.execute(_MEANS, [*span, name])
            if point[0] is not None:
                health.setdefault(name, []).append(HealthPoint(*point))
    return health
