"""Makes a table in one pass, and checks that a live run would get the same.

Only a row asked for alone, as it would be live, can prove a fault, and that is slow. So a long table is first
made again in quicker ways, none of which changes an honest row. If any row changes, the slow way decides.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import MAX_WARM_UP
from tickpaper.bars.generated import generated_bars
from tickpaper.bars.windows import BLANKS, rescaled, spaced_groups, stretches, windows_apart
from tickpaper.errors import InputError
from tickpaper.plugins.api import BarNeed
from tickpaper.plugins.faults import FAULTS
from tickpaper.plugins.tables import Table, TableMaker
from tickpaper.units import iso_time

CHECKED_ROWS = 3000  # over all symbols; a shorter input is checked whole
LEAST_ROWS_EACH = 12
LEAST_GROUPS = 30  # of windows, over all symbols
USUAL_WARM_UP = 200  # with a shorter one, the same work screens more rows
SHARE_STRETCHED = 0.02
SHARE_DOUBTED = 0.02
ROWS_AT_LOAD = 45
DIAGNOSED_ROWS = 24
# Rows agree within these shares of the value, and of its column's mean deviation.
OF_VALUE, OF_DEVIATION = 1e-6, 1e-5
LEAST_JUMP = 1000  # times the latter; a tie makes a value jump, where a short warm-up makes it drift
RESCALINGS = 1 + 1e-10 * np.arange(1, 17)
WHOLE_RESCALINGS = RESCALINGS[:6]
MOST_UPSET = 0.05  # more, and rounding is carried from row to row, as by a cumsum of ties


def usable_rows(bars: Array, need: BarNeed) -> Array:
    """Whether a live run would ask for each row: it has its warm-up, and no declared column is missing."""
    missing = np.zeros(len(bars), bool)
    for column in need.columns:
        missing |= np.isnan(bars[column])
    rows = np.arange(len(bars))
    return np.asarray(rows - np.maximum.accumulate(np.where(missing, rows, -1)) >= need.warm_up)


class _Pass:
    """One symbol's whole table, and the ways to ask for one of its rows again."""

    def __init__(self, symbol: str, create: Callable[[], TableMaker], bars: Array) -> None:
        self.symbol, self.bars = symbol, bars
        self.table = create().tabulate(bars)
        self.maker = create()  # another instance, since the first may remember the future
        self._create = create
        self._unsteady = dict[float, Array]()
        self.usable = usable_rows(bars, self.maker.bars)
        known = [column[np.isfinite(column)] for column in self.table.values.T]
        values = np.nan_to_num(self.table.values, nan=np.pi)
        self._changes = np.flatnonzero((values[1:] != values[:-1]).any(axis=1)) + 1
        self._slack = OF_DEVIATION * np.array(
            [abs(each - each.mean()).mean() if len(each) else 0 for each in known]
        )

    def sample(self, count: int) -> Array:
        """Two thirds at random. The rest where a rare look-ahead shows: at changes, and before leaps."""
        total, random = len(self.bars), np.random.default_rng(0)
        if total <= count:
            return random.permutation(np.flatnonzero(self.usable))
        changes = random.permutation(self._changes)
        values = np.nan_to_num(self.table.values[changes, 0], nan=np.pi)
        _, kind, times = np.unique(values, return_inverse=True, return_counts=True)
        leaps = np.argpartition(-np.abs(np.diff(np.log(self.bars["close"]))), count // 12)
        rows = np.concatenate(
            [
                random.choice(total, count * 2 // 3, replace=False),
                changes[: count // 6],
                changes[: count // 12] - 1,  # a look-ahead can also put a change off
                changes[np.argsort(times[kind], kind="stable")[: count // 12]],  # to the rarest values
                leaps[: count // 12],
            ]
        )
        return random.permutation(np.unique(rows[self.usable[rows]]))

    def alone(self, row: int, count: int, scale: float = 1.0) -> Array:
        """The row, from only the last `count` bars up to it."""
        bars = self.bars[max(row + 1 - count, 0) : row + 1]
        table = self.maker.tabulate(bars if scale == 1 else rescaled(bars, scale))
        if table.columns != self.table.columns:
            raise InputError(f"its columns change from {self.table.columns} to {table.columns}")
        return np.asarray(table.values[-1])

    def _widened(self, sample: Array) -> Array:
        """With the changes that are soonest undone, and at least as many random rows again.

        A rule that drops the blanks sees another window's bars, which show a leak only half of the time.
        """
        total, changes = len(self.bars), self._changes
        briefest = changes[np.argsort(np.diff(changes, append=total), kind="stable")[: len(sample) // 12]]
        spare = int(
            len(sample) * 2 / 3 * max((USUAL_WARM_UP + BLANKS) / (self.maker.bars.warm_up + BLANKS), 1)
        )
        drawn = np.random.default_rng(1).choice(total, min(spare, total), replace=False)
        rows = np.unique(np.r_[sample, briefest, drawn])
        return np.asarray(rows[self.usable[rows]])

    def _remade(self, sample: Array, least_groups: int) -> Iterator[tuple[Array, Array]]:
        """Rows, and their values from other bars around the same windows."""
        maker, count = self._create(), self.maker.bars.warm_up
        for group in spaced_groups(self._widened(sample), count, least_groups):
            bars, ends = windows_apart(self.bars, group, count)
            yield group, maker.tabulate(bars).values[ends]
        ends = sample[: max(round(SHARE_STRETCHED * len(sample)), 2)]
        for first, end in stretches(len(self.bars), ends, count):
            values = maker.tabulate(self.bars[first + 1 - count : end]).values
            yield np.arange(first, end), values[count - 1 :]

    def doubts(self, sample: Array, least_groups: int) -> tuple[list[int], bool]:
        """Some rows that change when the table is remade, and whether all of those are ties."""
        changed = dict[int, Array]()
        most, random = max(round(SHARE_DOUBTED * len(sample)), 4), np.random.default_rng(0)
        try:
            with warnings.catch_warnings(action="ignore"):
                for rows, values in self._remade(sample, least_groups):
                    differs = self._differ(self.table.values[rows], values).any(axis=1) & self.usable[rows]
                    places = random.permutation(np.flatnonzero(differs))[:most]
                    changed.update(zip(rows[places].tolist(), values[places], strict=True))
        except FAULTS:
            return [], False  # it cannot bear blank bars, say
        rows = random.permutation(list(changed)).tolist()
        doubted = rows[:most] + np.intersect1d(rows[most:], sample).tolist()
        count = self.maker.bars.warm_up
        return doubted, all(self.is_a_tie(row, count, changed[row]) for row in doubted)

    def differing(self, first: Array, second: Array) -> Array:
        return np.flatnonzero(self._differ(first, second))

    def _differ(self, first: Array, second: Array) -> Array:
        with np.errstate(invalid="ignore"):
            close = np.abs(first - second) <= self._slack + OF_VALUE * np.minimum(abs(first), abs(second))
        return np.asarray(~(close | (first == second) | (np.isnan(first) & np.isnan(second))))

    def agrees(self, row: int, count: int) -> bool:
        return not len(self.differing(self.table.values[row], self.alone(row, count)))

    def is_a_tie(self, row: int, count: int, other: Array | None = None) -> bool:
        """Whether rounding parts the row from `other`, or from itself alone, as when averages are equal."""
        whole, plain = self.table.values[row], self.alone(row, count)
        other = plain if other is None else other
        undecided = self._differ(whole, other)
        jumps = not (np.abs(whole - other) < LEAST_JUMP * self._slack)[undecided].any()
        upsets = chain(
            (
                self._differ(plain, self.alone(row, count, scale))
                for scale in (RESCALINGS if jumps and not np.isnan(plain).all() else ())
            ),
            # Running sums gather rounding over a long table, as `rolling.std` shows once prices stand still.
            (self._upset_by(scale)[row] for scale in WHOLE_RESCALINGS),
        )
        for upset in upsets:
            undecided &= ~upset
            if not undecided.any():
                return True
        return False

    def _upset_by(self, scale: float) -> Array:
        """The cells of the whole table that change when all the bars are rescaled, if they are few."""
        if scale not in self._unsteady:
            values = self._create().tabulate(rescaled(self.bars, scale)).values
            upset = self._differ(self.table.values, values)
            self._unsteady[scale] = upset & (upset.mean(axis=0) < MOST_UPSET)
        return self._unsteady[scale]

    def describe(self, row: int, count: int, source: str) -> str:
        whole, alone = self.table.values[row], self.alone(row, count)
        column, time = self.differing(whole, alone)[0], iso_time(int(self.bars["open_ns"][row]))
        return (
            f"for the bar of {self.symbol} at {time}, {self.table.columns[column]} is "
            f"{whole[column]:.7g} from all the bars, and {alone[column]:.7g} from {source}"
        )


Case = tuple[_Pass, int]


def _failures(cases: Iterable[Case], count: int) -> Iterator[Case]:
    return (
        (whole, row) for whole, row in cases if not (whole.agrees(row, count) or whole.is_a_tie(row, count))
    )


def _refuse_look_ahead(cases: Iterable[Case], warm_up: int) -> list[Case]:
    """Returns some of the rows that differ for another reason."""
    failed, ties = list[Case](), 0
    for whole, row in cases:
        if whole.agrees(row, warm_up) or (ties >= DIAGNOSED_ROWS and whole.is_a_tie(row, warm_up)):
            continue
        if not whole.agrees(row, row + 1):
            raise InputError(
                f"it looks ahead: {whole.describe(row, row + 1, 'those that had closed by then')}. Look for "
                "a negative shift, a centred window, a backward fill, a statistic of the whole column, "
                "or something fitted once and kept"
            )
        if whole.is_a_tie(row, warm_up):
            ties += 1
        else:
            failed.append((whole, row))
        if len(failed) == DIAGNOSED_ROWS:
            break
    return failed


def _is_cleared(samples: Mapping[_Pass, Array], cases: Sequence[Case], warm_up: int) -> bool:
    """Whether the quick ways leave no doubt. Raises InputError if they lead to a fault."""
    groups = max(LEAST_GROUPS // len(samples), 1)
    doubts = {whole: whole.doubts(sample, groups) for whole, sample in samples.items() if len(sample)}
    doubted = [(whole, row) for whole, (rows, _) in doubts.items() for row in rows]
    # A few are asked for alone in any case, for a rule that goes by the length of what it is given.
    few = [(whole, row) for whole, rows in samples.items() for row in rows[-1 - len(rows) // 200 :].tolist()]
    failed = _refuse_look_ahead(chain(doubted, few), warm_up)
    # Among so many rows even a settled average tips one now and then, so one place is no proof.
    if any(whole is not failed[0][0] or abs(row - failed[0][1]) > warm_up for whole, row in failed):
        raise _too_short([*cases, *failed], failed, warm_up)
    return not failed and all(are_ties for _, are_ties in doubts.values())


def _least_warm_up(failed: Sequence[Case], too_few: int, most: int) -> int:
    """At which these rows agree, or `most`."""

    def suffices(count: int) -> bool:
        return next(_failures(failed, count), None) is None

    enough = min(2 * too_few, most)
    while enough < most and not suffices(enough):
        too_few, enough = enough, min(2 * enough, most)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if suffices(middle) else (middle, enough)
    return enough


def _too_short(cases: Sequence[Case], failed: list[Case], warm_up: int) -> InputError:
    whole, row = failed[0]
    example = whole.describe(row, warm_up, f"the last {warm_up}, which is all that it gets live")
    most, enough = min(MAX_WARM_UP + 1, max(row for _, row in cases) + 1), warm_up
    while failed and enough < most:
        enough = _least_warm_up(failed, enough, most)
        failed = list(islice(_failures(cases, enough), DIAGNOSED_ROWS))
    if enough > min(MAX_WARM_UP, 0.9 * most):
        return InputError(
            f"it needs a longer warm-up than can be had, {enough} bars or more: {example}. It seems to use "
            "all of history, as cumsum, expanding and ffill do; use a rolling window, or NaN to hold a signal"
        )
    return InputError(f"it needs a longer warm-up, of {enough} bars: {example}")


def checked_tables(
    makers: Mapping[str, Callable[[], TableMaker]], bars: Mapping[str, Array]
) -> dict[str, Table]:
    """By symbol. Rows that a live run would not ask for are NaN. Raises InputError if the two disagree."""
    passes = [_Pass(symbol, maker, bars[symbol]) for symbol, maker in makers.items() if len(bars[symbol])]
    total = sum(len(whole.bars) for whole in passes)
    samples = {
        whole: whole.sample(max(CHECKED_ROWS * len(whole.bars) // total, LEAST_ROWS_EACH)) for whole in passes
    }
    if cases := [(whole, row) for whole, rows in samples.items() for row in rows.tolist()]:
        warm_up = passes[0].maker.bars.warm_up
        is_cleared = total > CHECKED_ROWS and _is_cleared(samples, cases, warm_up)
        if not is_cleared and (failed := _refuse_look_ahead(cases, warm_up)):
            raise _too_short(cases, failed, warm_up)
    for whole in passes:
        whole.table.values[~whole.usable] = np.nan
    return {
        whole.symbol: whole.table._replace(open_ns=np.ascontiguousarray(whole.table.open_ns))
        for whole in passes
    }


def try_on_generated_bars(maker: TableMaker) -> tuple[str, ...]:
    """Refuses what would never work live, where there is no history to check on. Returns the columns."""
    need = maker.bars
    whole = _Pass("a generated market", lambda: maker, generated_bars(need.interval, need.warm_up))
    cases = [(whole, row) for row in whole.sample(ROWS_AT_LOAD).tolist()]
    if failed := _refuse_look_ahead(cases, need.warm_up):
        # How long a decaying average needs depends on the data, so that is left to the real bars.
        never_known = np.isnan([whole.alone(row, need.warm_up) for _, row in cases]).all(axis=0)
        if (never_known & ~np.isnan([whole.table.values[row] for _, row in cases]).any(axis=0)).any():
            raise _too_short(cases, failed, need.warm_up)
    return whole.table.columns
