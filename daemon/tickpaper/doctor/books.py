"""One symbol's book, rebuilt as the daemon would, and held against REST's."""

from collections.abc import Iterator, Sequence

from tickpaper.bybit.rest import Book
from tickpaper.doctor.listening import LEVELS_COMPARED
from tickpaper.events import BookUpdate, Level, is_delta
from tickpaper.instruments import Instrument
from tickpaper.market.book import APPLIED, CROSSED, GAP
from tickpaper.market.market import Market
from tickpaper.settings import Settings
from tickpaper.units import exact

# REST shows the book between two of the stream's messages, so a busy one never agrees in full.
LEAST_AGREEMENT = 0.8


def _levels(bids: Sequence[Sequence[float]], asks: Sequence[Sequence[float]]) -> set[Level]:
    return {(price, size) for price, size in bids} | {(price, -size) for price, size in asks}


class RebuiltBook:
    """Owns the book, what went wrong with its messages, and its states around each of REST's."""

    def __init__(
        self, symbol: str, depth: int, updates: Sequence[BookUpdate], rest_books: Sequence[Book]
    ) -> None:
        self.symbol, self.messages = symbol, len(updates)
        self.sequence_problems: list[str] = []
        self.unasked_snapshots = 0
        self._market, self._depth = Market(symbol, Settings(depth=depth)), depth
        self._rest_books = rest_books
        self._before: list[set[Level]] = [set() for _ in rest_books]
        self._after: list[set[Level]] = [set() for _ in rest_books]
        for number, update in enumerate(updates):
            self._apply(update, is_first=not number)

    @property
    def mid(self) -> float:
        return self._market.mid

    @property
    def agreement(self) -> float:
        """The best share of one of REST's books that ours showed just before it or just after."""
        shares = [
            len(theirs & (before | after)) / len(theirs)
            for book, before, after in zip(self._rest_books, self._before, self._after, strict=True)
            if (theirs := _levels(book.bids, book.asks))
        ]
        return max(shares, default=0.0)

    def problems(self, contract: Instrument | None) -> Iterator[str]:
        market, symbol = self._market, self.symbol
        if not self.messages:
            yield f"{symbol} is silent: no snapshot of its book came"
            return
        if not market.valid:
            yield f"{symbol}'s book could not be rebuilt, or has an empty side"
            return
        if contract and any(exact(price) % contract.tick_size for price, _ in self._top()):
            yield f"{symbol} has prices that are not multiples of its tick size, {contract.tick_size}"
        if not self._rest_books:
            return
        last = self._rest_books[-1]
        if last.sequence > market.book_stamp[2] and not _levels(last.bids, last.asks) <= self._top():
            yield f"{symbol} went silent: REST's book has changed, and the stream has not said so"
        elif self.agreement < LEAST_AGREEMENT:
            yield f"{symbol}'s book has only {self.agreement:.0%} of the levels that REST shows"

    def _top(self) -> set[Level]:
        return _levels(
            self._market.bids[:LEVELS_COMPARED].tolist(), self._market.asks[:LEVELS_COMPARED].tolist()
        )

    def _apply(self, update: BookUpdate, is_first: bool) -> None:
        market, problems = self._market, self.sequence_problems
        was_valid, last_id = market.valid, market.update_id
        outcome = market.apply_book(update)
        if is_first and is_delta(update):
            problems.append(f"{self.symbol}'s book began with a delta, not a snapshot")
        elif outcome == GAP:
            problems.append(f"{self.symbol} lost a delta: there is a gap in the update ids after {last_id}")
        elif outcome == CROSSED:
            problems.append(f"{self.symbol}'s book crossed at update {market.update_id}")
        elif was_valid and is_delta(update) and market.update_id == last_id:
            problems.append(f"{self.symbol} sent a duplicate or old book message after update {last_id}")
        self.unasked_snapshots += not is_first and not is_delta(update) and self._depth > 1
        if outcome == APPLIED:
            top, sequence = self._top(), market.book_stamp[2]
            for number, book in enumerate(self._rest_books):
                if sequence <= book.sequence:
                    self._before[number] = top
                elif not self._after[number]:
                    self._after[number] = top
