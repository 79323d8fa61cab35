"""Warnings of where a replay's input could not tell."""

from collections.abc import Iterable, Iterator

from tickpaper.rows import DoubtKind, DoubtRow, Row

CAUSES: dict[DoubtKind, str] = {
    "both_exits": "had candles that reached both exits",
    "bounce": "traded at prices that bounce between bid and ask",
    "missing_funding": "held a position at a settlement with no funding rate, or may have inside a candle",
    "hole": "held a position through a hole in the candles",
    "jump": "held a position through a jump in the price",
    "ended_early": "held a position in a symbol that ends early",
}


class DoubtTally:
    """Adds up doubts by strategy and kind, keeping the first of each as its example."""

    def __init__(self) -> None:
        self._totals: dict[tuple[str, DoubtKind], tuple[DoubtRow, float, float]] = {}

    def add(self, rows: Iterable[Row]) -> None:
        for row in [row for row in rows if type(row) is DoubtRow]:
            first, worse, better = self._totals.get((row.strategy, row.kind), (row, 0.0, 0.0))
            self._totals[row.strategy, row.kind] = first, worse + row.worse_usdt, better + row.better_usdt

    def warnings(self) -> Iterator[str]:
        for (strategy, kind), (first, worse, better) in sorted(self._totals.items()):
            if kind == "bounce" and not round(worse, 2):
                continue
            example = (
                "" if kind in ("both_exits", "missing_funding") else f" ({first.symbol}: {first.detail})"
            )
            swing = f"its net PnL could be {worse:,.2f} USDT lower or {better:,.2f} higher"
            yield f"{strategy} {CAUSES[kind]}{example}, so {swing}"
