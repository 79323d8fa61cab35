"""Makes a table in one pass, and proves on a sample of its rows that a live run would get the same."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import BAR, INTERVALS_NS, MAX_WARM_UP, OPTIONAL_COLUMNS, PRICE_COLUMNS
from tickpaper.bars.windows import spaced_groups, windows_apart
from tickpaper.errors import InputError
from tickpaper.plugins.api import BarNeed
from tickpaper.plugins.faults import FAULTS
from tickpaper.plugins.tables import Table, TableMaker
from tickpaper.units import iso_time

CHECKED_ROWS = 3000  # over all symbols; a shorter input is checked whole
LEAST_ROWS_EACH = 12
SHARE_ASKED_ALONE = 0.05
ROWS_AT_LOAD = 45
DIAGNOSED_ROWS = 24
# Rows agree within these shares of the value, and of its column's mean deviation.
OF_VALUE, OF_DEVIATION = 1e-6, 1e-5
LEAST_JUMP = 1000  # times the latter; a tie makes a value jump, where a short warm-up makes it drift
RESCALINGS = 1 + 1e-10 * np.arange(1, 17)
GENERATED_BARS = 3000
GENERATED_FROM_NS = 1_704_067_200 * 10**9  # a Monday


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
        self.usable = usable_rows(bars, self.maker.bars)
        known = [column[np.isfinite(column)] for column in self.table.values.T]
        self._slack = OF_DEVIATION * np.array(
            [abs(each - each.mean()).mean() if len(each) else 0 for each in known]
        )

    def sample(self, count: int) -> Array:
        """Two thirds at random. The rest where a rare look-ahead shows: at changes, and before leaps."""
        total, random = len(self.bars), np.random.default_rng(0)
        if total <= count:
            return random.permutation(np.flatnonzero(self.usable))
        values = np.nan_to_num(self.table.values, nan=np.pi)
        changes = random.permutation(np.flatnonzero((values[1:] != values[:-1]).any(axis=1)) + 1)
        _, kind, times = np.unique(values[changes, 0], return_inverse=True, return_counts=True)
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
        if scale != 1:
            bars = bars.copy()
            for name in PRICE_COLUMNS + OPTIONAL_COLUMNS:
                bars[name] *= scale
        table = self.maker.tabulate(bars)
        if table.columns != self.table.columns:
            raise InputError(f"its columns change from {self.table.columns} to {table.columns}")
        return np.asarray(table.values[-1])

    def doubted(self, rows: Array) -> list[int]:
        """Those that may differ. Many windows are asked for at once, each with blanks for its future."""
        count, cleared = self.maker.bars.warm_up, set[int]()
        for group in spaced_groups(rows, count):
            bars, ends = windows_apart(self.bars, group, count)
            try:
                with warnings.catch_warnings(action="ignore"):
                    differs = self._differ(self.table.values[group], self.maker.tabulate(bars).values[ends])
            except FAULTS:
                break  # it cannot bear blank bars, so each row is asked for alone
            cleared.update(group[~differs.any(axis=1)].tolist())
        return [row for row in rows.tolist() if row not in cleared]

    def differing(self, first: Array, second: Array) -> Array:
        return np.flatnonzero(self._differ(first, second))

    def _differ(self, first: Array, second: Array) -> Array:
        with np.errstate(invalid="ignore"):
            close = np.abs(first - second) <= self._slack + OF_VALUE * np.minimum(abs(first), abs(second))
        return np.asarray(~(close | (first == second) | (np.isnan(first) & np.isnan(second))))

    def agrees(self, row: int, count: int) -> bool:
        return not len(self.differing(self.table.values[row], self.alone(row, count)))

    def is_a_tie(self, row: int, count: int) -> bool:
        """Whether rounding alone decides the row, as when two averages are equal."""
        whole, plain = self.table.values[row], self.alone(row, count)
        columns = self.differing(whole, plain)
        if np.isnan(plain).all() or (np.abs(whole - plain) < LEAST_JUMP * self._slack)[columns].any():
            return False
        undecided = set(columns)
        for scale in RESCALINGS:
            undecided -= set(self.differing(plain, self.alone(row, count, scale)))
            if not undecided:
                return True
        return False

    def describe(self, row: int, count: int, source: str) -> str:
        whole, alone = self.table.values[row], self.alone(row, count)
        column, time = self.differing(whole, alone)[0], iso_time(int(self.bars["open_ns"][row]))
        return (
            f"for the bar of {self.symbol} at {time}, {self.table.columns[column]} is "
            f"{whole[column]:.7g} from all the bars, and {alone[column]:.7g} from {source}"
        )


Case = tuple[_Pass, int]


def _failures(cases: Iterable[Case], count: int, ties: list[Case]) -> Iterator[Case]:
    for whole, row in cases:
        if not whole.agrees(row, count):
            if whole.is_a_tie(row, count):
                ties.append((whole, row))
            else:
                yield whole, row


def _screened(samples: Mapping[_Pass, Array]) -> Iterator[Case]:
    """The cases to ask for alone: a share of each sample, and the others that a quick look doubts."""
    for whole, rows in samples.items():
        alone = max(round(SHARE_ASKED_ALONE * len(rows)), 2)
        yield from ((whole, row) for row in rows[:alone].tolist())
        yield from ((whole, row) for row in whole.doubted(rows[alone:]))


def _refuse_look_ahead(cases: Iterable[Case], warm_up: int) -> list[Case]:
    """Returns some of the rows that differ for another reason."""
    ties: list[Case] = []
    failed = list(islice(_failures(cases, warm_up, ties), DIAGNOSED_ROWS))
    for whole, row in failed + ties[:DIAGNOSED_ROWS]:
        if not whole.agrees(row, row + 1):
            raise InputError(
                f"it looks ahead: {whole.describe(row, row + 1, 'those that had closed by then')}. Look for "
                "a negative shift, a centred window, a backward fill, a statistic of the whole column, "
                "or something fitted once and kept"
            )
    return failed


def _least_warm_up(failed: Sequence[Case], too_few: int, most: int) -> int:
    """At which these rows agree, or `most`."""

    def suffices(count: int) -> bool:
        return next(_failures(failed, count, []), None) is None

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
        failed = list(islice(_failures(cases, enough, []), DIAGNOSED_ROWS))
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
        if failed := _refuse_look_ahead(cases if total <= CHECKED_ROWS else _screened(samples), warm_up):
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
    whole = _Pass("a generated market", lambda: maker, _generated_bars(need))
    cases = [(whole, row) for row in whole.sample(ROWS_AT_LOAD).tolist()]
    if failed := _refuse_look_ahead(cases, need.warm_up):
        # How long a decaying average needs depends on the data, so that is left to the real bars.
        never_known = np.isnan([whole.alone(row, need.warm_up) for _, row in cases]).all(axis=0)
        if (never_known & ~np.isnan([whole.table.values[row] for _, row in cases]).any(axis=0)).any():
            raise _too_short(cases, failed, need.warm_up)
    return whole.table.columns


def _generated_bars(need: BarNeed) -> Array:
    step_ns = INTERVALS_NS[need.interval]
    count = min(max(GENERATED_BARS, 3 * need.warm_up), (2**63 - GENERATED_FROM_NS) // step_ns)
    bars, random = np.zeros(count, BAR), np.random.default_rng(0)
    bars["open_ns"] = GENERATED_FROM_NS + step_ns * np.arange(count)
    prices = 100 * np.exp(np.cumsum(random.normal(0, 0.005, count + 1)))
    bars["open"], bars["close"] = prices[:-1], prices[1:]
    bars["high"] = np.maximum(prices[:-1], prices[1:]) * random.uniform(1, 1.003, count)
    bars["low"] = np.minimum(prices[:-1], prices[1:]) / random.uniform(1, 1.003, count)
    for name in ("volume", *OPTIONAL_COLUMNS):
        bars[name] = random.lognormal(0, 0.5, count)
    bars["taker_buy_volume"] = bars["volume"] * random.uniform(0, 1, count)
    bars["funding_rate"] = random.normal(1e-4, 1e-4, count)
    return bars
