"""Proves a run: plays its tape again, and compares every row with the journal's."""

import zlib
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path

import msgspec

from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import Progress
from tickpaper.engine.engine import Engine
from tickpaper.engine.snapshot import restore_engine
from tickpaper.engine.summary import summarise_accounts
from tickpaper.errors import InputError, TickpaperError
from tickpaper.events import TapeHeader
from tickpaper.plugins.loading import PluginLoader
from tickpaper.replay.run import Recipe, Run
from tickpaper.rows import ROW_TYPES, AccountSummary, Notice, Row
from tickpaper.storage.checkpoints import Checkpoint, list_checkpoints, read_checkpoint
from tickpaper.storage.folder import NewerFormatError, StateFolder
from tickpaper.storage.journal import Journal, stored_form
from tickpaper.storage.tape import Segment, decode_line, list_segments, read_tape, versions
from tickpaper.units import iso_time

COMPARED = [row_type for row_type in ROW_TYPES if row_type is not Notice]  # notices are prose, not decisions


class DiffersError(TickpaperError):
    pass


class Proof(msgspec.Struct):
    first_record: int
    records: int
    rows: Counter[str]


class _Comparison:
    def __init__(self, journal: Journal, after: dict[str, int], until: dict[str, int]) -> None:
        tables = [row_type.table for row_type in COMPARED]
        self._stored = {table: journal.rows(table, after.get(table, 0), until[table]) for table in tables}
        self._accounts = journal.db.execute("SELECT * FROM accounts ORDER BY strategy").fetchall()
        self.rows: Counter[str] = Counter()

    def check(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row.table in self._stored:
                stored, replayed = next(self._stored[row.table], None), stored_form(row)
                if stored != replayed:
                    raise DiffersError(_difference(type(row), stored, replayed))
                self.rows[row.table] += 1

    def finish(self, engine: Engine) -> None:
        for row_type in COMPARED:
            if stored := next(self._stored[row_type.table], None):
                raise DiffersError(_difference(row_type, stored, None))
        accounts = sorted(map(stored_form, summarise_accounts(engine)))  # type: ignore[arg-type]
        for stored, replayed in zip_longest(self._accounts, accounts):
            if stored != replayed:
                raise DiffersError(_difference(AccountSummary, stored, replayed))


def _difference(
    row_type: type[Row | AccountSummary],
    stored: tuple[object, ...] | None,
    replayed: tuple[object, ...] | None,
) -> str:
    names = row_type.__struct_fields__
    row = dict(zip(names, stored or replayed or (), strict=True))
    subject = " ".join(str(row[name]) for name in ("strategy", "symbol", "order_id") if row.get(name))
    where = f"the account of {subject}"
    if issubclass(row_type, Row):
        time_ns = int(str(row["time_ns"]))
        where = f"{row_type.table} of {subject} at {iso_time(time_ns)} (time_ns {time_ns})"
    if stored is None or replayed is None:
        return f"{where}: only the {'replay' if stored is None else 'journal'} has this row"
    pairs = zip(names, stored, replayed, strict=True)
    changes = [
        f"{name} is {old} in the journal and {new} in the replay" for name, old, new in pairs if old != new
    ]
    return f"{where}: {'; '.join(changes)}"


def _verdict(error: TickpaperError, made_by: dict[str, str]) -> DiffersError:
    now = versions()
    changed = [
        f"{name} {made_by[name]}, now {now.get(name)}" for name in made_by if made_by[name] != now.get(name)
    ]
    if not changed:
        return DiffersError(f"the run differs: {error}")
    return DiffersError(
        f"this stretch was made by another version ({'; '.join(changed)}), so this one cannot prove it. "
        f"Use that version, or --since-upgrade to prove the rest. The first difference: {error}"
    )


def verify(folder: StateFolder, since_upgrade: bool = False, on_progress: Progress | None = None) -> Proof:
    with Journal(folder.journal) as journal:
        facts = journal.facts()
        if facts.get("source") == "replay":
            return _verify_replay(
                folder, journal, msgspec.json.decode(facts["recipe"], type=Recipe), on_progress
            )
        return _verify_live(folder, journal, since_upgrade, on_progress)


def _verify_replay(
    folder: StateFolder, journal: Journal, recipe: Recipe, on_progress: Progress | None
) -> Proof:
    inputs = Inputs([Path(file) for file in recipe.files], lambda _: None, recipe.symbol, recipe.span)
    run, comparison = Run(recipe, folder), _Comparison(journal, {}, journal.row_counts())
    try:
        for rows in run.play(inputs, on_progress):
            comparison.check(rows)
        comparison.finish(run.engine)
    except DiffersError as error:
        raise _verdict(error, recipe.versions) from None
    return Proof(0, run.events, comparison.rows)


def _starting_point(folder: StateFolder, since_upgrade: bool) -> Checkpoint | None:
    """None for the very beginning. Otherwise the checkpoint at the start of a tape file."""
    starts = [segment.first_record for segment in list_segments(folder.tape)]
    if not starts or (starts[0] == 0 and not since_upgrade):
        return None
    paths = [path for records, path in list_checkpoints(folder.checkpoints).items() if records in starts]
    found = None
    for path in reversed(paths) if since_upgrade else paths[:1]:
        checkpoint = read_checkpoint(path)
        if since_upgrade and checkpoint.versions != versions():
            break
        found = checkpoint
    if found is None:
        raise TickpaperError(f"{folder.path} has no checkpoint from which this version could start")
    return found


def _verify_live(
    folder: StateFolder, journal: Journal, since_upgrade: bool, on_progress: Progress | None
) -> Proof:
    expired = journal.facts().get("expired_segment", -1)
    plugins, checkpoint = PluginLoader(folder.path), _starting_point(folder, since_upgrade)
    lost = [
        first for first in journal.segments() if expired < first < (checkpoint.records if checkpoint else 0)
    ]
    if lost and not since_upgrade:
        problem = f"the tape file that starts at record {lost[0]} is missing, and no retention expired it"
        raise DiffersError(f"the run cannot be proved: {problem}; --since-upgrade proves what is left")
    engine = restore_engine(checkpoint.engine, plugins) if checkpoint else Engine(plugins)
    start = checkpoint.records if checkpoint else 0
    with journal.transaction():  # one moment's view, while the daemon may go on writing
        end, sums = journal.records(), journal.segments()
        comparison = _Comparison(journal, checkpoint.row_counts if checkpoint else {}, journal.row_counts())
    made_by = versions()
    checksums: dict[Segment, int] = {}
    try:
        for segment, position, block in read_tape(folder.tape, start, end):
            if not (lines := block[: max(end - position, 0)]):
                break
            if on_progress and segment not in checksums:
                on_progress(segment.path.stat().st_size)
            checksums[segment] = zlib.crc32(b"".join(lines), checksums.get(segment, 0))
            for number, line in enumerate(lines, position - segment.first_record + 1):
                try:
                    event = decode_line(line)
                except ValueError as error:
                    raise DiffersError(f"{segment.path}, line {number}: {error}") from None
                if type(event) is TapeHeader:
                    made_by = event.versions
                if event:
                    engine.handle(event)
                if engine.rows:
                    comparison.check(engine.take_rows())
        comparison.finish(engine)
    except NewerFormatError:
        raise
    except DiffersError as error:
        raise _verdict(error, made_by) from None
    except InputError as error:
        raise DiffersError(f"the run cannot be proved: {error}") from None
    for segment, checksum in checksums.items():
        if segment.first_record not in sums or checksum != sums[segment.first_record].checksum:
            raise DiffersError(
                f"the run differs: {segment.path} was altered, though no decision changed with it"
            )
    return Proof(start, end - start, comparison.rows)
