"""Publishes a generated book at one depth, by Bybit's rules for `orderbook.{depth}.{symbol}`."""

from .contracts import Notation
from .ladder import Ladder
from .order_flow import STEP_MS, OrderFlow

PUSH_PERIOD_MS = {1: 10, 50: 20, 200: 100, 1000: 200}
_DEPTH_ONE_REPEAT_MS = 3000
_FIRST_UPDATE_ID = 1000  # not 1, which tells a client that the service restarted


class _Window:
    """The levels of one side that subscribers have been told about."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._keys: list[int] = []
        self._lots: list[int] = []

    def levels(self) -> list[tuple[int, int]]:
        return list(zip(self._keys, self._lots, strict=True))

    def catch_up(self, ladder: Ladder) -> list[tuple[int, int]]:
        """Return what changed, best first. A level that left the window for any reason has size zero."""
        old_keys, old_lots = self._keys, self._lots
        keys = self._keys = ladder.keys[: self._depth]
        lots = self._lots = ladder.lots[: self._depth]
        if keys == old_keys:
            if lots == old_lots:
                return []
            return [(key, new) for key, new, old in zip(keys, lots, old_lots, strict=True) if new != old]
        unmatched = dict(zip(old_keys, old_lots, strict=True))
        changes = [(key, new) for key, new in zip(keys, lots, strict=True) if unmatched.pop(key, 0) != new]
        changes += [(key, 0) for key in unmatched]
        changes.sort()
        return changes


class BookTopic:
    """One depth of one book. It owns the levels that it last published, and the update id."""

    def __init__(self, symbol: str, depth: int, flow: OrderFlow, notation: Notation, now_ms: int) -> None:
        self.name = f"orderbook.{depth}.{symbol}"
        self.period_steps = PUSH_PERIOD_MS[depth] // STEP_MS
        self._symbol = symbol
        self._snapshots_only = depth == 1
        self._flow = flow
        self._bids, self._asks = _Window(depth), _Window(depth)
        self._update_id = _FIRST_UPDATE_ID - 1
        self._seq = self._pushed_ms = self._changed_ms = 0
        self.restate(notation, now_ms)

    def restate(self, notation: Notation, now_ms: int) -> None:
        """Take the book as it stands, without a delta: subscribers need a snapshot next."""
        self._notation = notation
        self._bids.catch_up(self._flow.bids)
        self._asks.catch_up(self._flow.asks)
        self._count_update(now_ms, now_ms)

    def snapshot(self, now_ms: int) -> bytes:
        return self._frame("snapshot", self._bids.levels(), self._asks.levels(), now_ms)

    def push(self, now_ms: int, changed_ms: int) -> bytes | None:
        """The frame that is due now, if any. `changed_ms` is when the matching engine last acted."""
        bids, asks = self._bids.catch_up(self._flow.bids), self._asks.catch_up(self._flow.asks)
        if bids or asks:
            self._count_update(now_ms, changed_ms)
            return self.snapshot(now_ms) if self._snapshots_only else self._frame("delta", bids, asks, now_ms)
        if self._snapshots_only and now_ms - self._pushed_ms >= _DEPTH_ONE_REPEAT_MS:
            self._pushed_ms = now_ms
            return self.snapshot(now_ms)
        return None

    def _count_update(self, now_ms: int, changed_ms: int) -> None:
        self._update_id += 1
        self._seq, self._pushed_ms, self._changed_ms = self._flow.seq, now_ms, changed_ms

    def _frame(self, kind: str, bids: list[tuple[int, int]], asks: list[tuple[int, int]], ts: int) -> bytes:
        levels = self._notation.levels
        return (
            f'{{"topic":"{self.name}","type":"{kind}","ts":{ts},"data":{{"s":"{self._symbol}",'
            f'"b":[{levels(bids)}],"a":[{levels(asks)}],"u":{self._update_id},"seq":{self._seq}}},'
            f'"cts":{self._changed_ms}}}'
        ).encode()
