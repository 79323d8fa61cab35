"""Carries accounts over rows that are lost, so that balances still follow from the ledger."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Literal

import msgspec

from tickpaper.account.account import CASH_STEP
from tickpaper.rows import DoubtRow, EpochRow, Fill, LedgerRow, Row
from tickpaper.settings import Terms
from tickpaper.storage.journal import Journal
from tickpaper.storage.schema.engine import StoredAccount
from tickpaper.units import ZERO, iso_time

CARRIED = "recovered"  # the purpose of a fill, and the cause of an epoch, that stands in for lost ones


def _carrying_fill(
    time_ns: int, seat: tuple[str, str], held: Decimal, to: Decimal, price: Decimal, epoch: int
) -> Fill:
    side: Literal["buy", "sell"] = "buy" if to > held else "sell"
    qty, at = abs(to - held), float(price)
    return Fill(time_ns, *seat, "", side, price, qty, ZERO, "taker", ZERO, to, CARRIED, at, at, epoch)


def doubts_of_lost_ending(journal: Journal, time_ns: int, detail: str) -> list[DoubtRow]:
    """For a run that is known to have gone on after the journal's end, with results that nothing holds."""
    accounts = journal.accounts().items()
    return [DoubtRow(time_ns, name, "", "lost_ending", 0.0, 0.0, detail, one.epoch) for name, one in accounts]


class Books:
    """Owns the sums of a journal that is being rebuilt."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._read = {"fills": 0, "ledger": 0}
        self._positions: dict[tuple[str, str], Decimal] = defaultdict(Decimal)
        self._prices: dict[str, Decimal] = {}
        self._totals: dict[tuple[str, str], Decimal] = defaultdict(Decimal)
        self._cash: dict[str, Decimal] = defaultdict(Decimal)  # as a report would add it up from the rows

    def without_holes(self, fills: Iterable[Fill]) -> Iterator[Fill]:
        """The fills that come next, and one more wherever a position does not follow from the one before."""
        positions = self._positions.copy()
        for fill in fills:
            seat = fill.strategy, fill.symbol
            before = fill.position - (fill.qty if fill.side == "buy" else -fill.qty)
            if before != positions[seat]:
                yield _carrying_fill(fill.time_ns, seat, positions[seat], before, fill.price, fill.epoch)
            positions[seat] = fill.position
            yield fill

    def add_up(self) -> None:
        """Take in the rows that the journal has gained."""
        db, read = self._journal.db, self._read
        query = "SELECT rowid, strategy, symbol, side, price, qty, fee, position FROM fills WHERE rowid > ?"
        for rowid, name, symbol, side, *money in db.execute(query, (read["fills"],)):
            read["fills"] = rowid
            price, qty, fee, self._positions[name, symbol] = map(Decimal, money)
            self._prices[symbol] = price
            self._cash[name] -= (qty if side == "buy" else -qty) * price + fee
        query = "SELECT rowid, strategy, kind, amount FROM ledger WHERE rowid > ?"
        for rowid, name, kind, amount in db.execute(query, (read["ledger"],)):
            read["ledger"] = rowid
            self._totals[name, kind] += Decimal(amount)
            self._cash[name] += ZERO if kind in ("pnl", "fee") else Decimal(amount)

    def carry(
        self, name: str, account: StoredAccount, terms: Terms, mids: dict[str, float], time_ns: int
    ) -> bool:
        """Add the rows that lead from the journal's sums to this account. Returns whether any were needed."""
        self.add_up()
        query = "SELECT max(epoch) FROM epochs WHERE strategy = ?"
        (known_epoch,) = self._journal.db.execute(query, (name,)).fetchone()
        epoch = known_epoch or account.epoch
        rows = [
            *self._fills(name, account, mids, time_ns, epoch),
            *self._entries(name, account, time_ns, epoch),
        ]
        self._journal.append(rows)
        self.add_up()
        cost = sum(held.cost for held in account.positions.values())
        untraced = account.balance - account.starting_balance - cost - self._cash[name]
        self._cash[name] += untraced
        # A lost funding payment has its row again, but none that says when it was paid.
        untraced += sum(
            row.amount for row in rows if type(row) is LedgerRow and row.kind in ("funding", "liquidation")
        )
        if rows or abs(untraced) >= CASH_STEP:
            detail = f"{untraced:+,.2f} USDT by {iso_time(time_ns)}"
            worse, better = max(float(untraced), 0.0), max(-float(untraced), 0.0)
            rows.append(DoubtRow(time_ns, name, "", "lost_history", worse, better, detail, epoch))
            self._journal.append(rows[-1:])
        if known_epoch != account.epoch:
            worth = sum(held.qty * self._price(s, account, mids) for s, held in account.positions.items())
            equity = account.balance + worth - cost if known_epoch else account.starting_balance
            settings = msgspec.json.encode(terms).decode()
            self._journal.append([EpochRow(time_ns, name, account.epoch, CARRIED, equity, settings)])
        return bool(rows)

    def _price(self, symbol: str, account: StoredAccount, mids: dict[str, float]) -> Decimal:
        if mids.get(symbol):
            return Decimal(f"{mids[symbol]:.12g}")
        held = account.positions.get(symbol)
        return self._prices.get(symbol) or (held.cost / held.qty if held else ZERO)

    def _fills(
        self, name: str, account: StoredAccount, mids: dict[str, float], time_ns: int, epoch: int
    ) -> Iterator[Row]:
        for symbol in sorted({s for owner, s in self._positions if owner == name} | account.positions.keys()):
            held = self._positions[name, symbol]
            to = account.positions[symbol].qty if symbol in account.positions else ZERO
            if held != to:
                yield _carrying_fill(
                    time_ns, (name, symbol), held, to, self._price(symbol, account, mids), epoch
                )

    def _entries(self, name: str, account: StoredAccount, time_ns: int, epoch: int) -> Iterator[Row]:
        balance = account.starting_balance + sum(self._totals[name, kind] for kind in account.totals)
        for kind, total in account.totals.items():
            if amount := total - self._totals[name, kind]:
                balance += amount
                yield LedgerRow(time_ns, name, "", kind, amount, balance, "the sum of lost rows", epoch)
