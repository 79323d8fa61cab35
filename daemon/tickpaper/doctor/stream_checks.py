"""What the recorded stream shows."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tickpaper.bybit.frames import Reply, decode_frame
from tickpaper.doctor.books import RebuiltBook
from tickpaper.doctor.check import REPORT_IT, Check, judge
from tickpaper.doctor.listening import Heard
from tickpaper.doctor.rest_checks import Timing, unlikely_rate
from tickpaper.events import BookUpdate, Kline, Ticker, Trades
from tickpaper.instruments import Instrument
from tickpaper.units import DAY, MILLISECOND, MINUTE, SECOND, iso_time

IF_IT_STAYS = f"If it happens again, look at the network and any proxy. Otherwise {REPORT_IT}"
FURTHEST_MARK = 0.2  # from the book, as a share. It catches a change of units, not a premium
LONGEST_KLINE_SILENCE_NS = 62 * SECOND


class StreamChecks:
    """Owns the decoded frames, by type and symbol."""

    def __init__(self, heard: Heard, symbols: Sequence[str], timing: Timing | None) -> None:
        self._heard, self._symbols = heard, symbols
        self._timing = timing or Timing(0, 0)
        self._events: defaultdict[tuple[type, str], list[Any]] = defaultdict(list)
        self._unreadable: list[str] = []
        for time_ns, frame in heard.frames:
            try:
                event = decode_frame(time_ns, frame)
            except (ValueError, RecursionError) as error:
                self._unreadable.append(f"a malformed frame, {frame[:60]!r}: {error}")
            else:
                kind = Reply if isinstance(event, Reply) else type(event)
                self._events[kind, getattr(event, "symbol", "")].append(event)

    def run(self, depth: int, contracts: Mapping[str, Instrument]) -> Iterator[Check]:
        heard = self._heard
        remedy = "Check feed.ws_url, the network and any proxy, whose certificate goes in SSL_CERT_FILE"
        problems = filter(None, [heard.link_problem])
        yield judge("stream", problems, remedy, "it stayed connected, and answered a ping")
        if not heard.connected:
            return
        yield judge("acks", self._ack_problems(), REPORT_IT, f"all {len(heard.topics)} topics were accepted")
        yield judge("frames", self._unreadable, IF_IT_STAYS, f"all {len(heard.frames):,} were read")
        books = [
            RebuiltBook(symbol, depth, self._events[BookUpdate, symbol], heard.rest_books[symbol])
            for symbol in self._symbols
        ]
        yield self._update_ids(books)
        yield self._books(books, contracts)
        yield judge(
            "tickers",
            self._ticker_problems(books, contracts),
            REPORT_IT,
            "each has a likely mark price and funding",
        )
        yield self._trades()
        yield self._klines()

    def feed_delay_ms(self) -> float | None:
        """The median, from the matching engine to here, with the clocks' offset taken out."""
        delays = [
            event.time_ns / MILLISECOND - event.exchange_ms - self._timing.offset_ms
            for symbol in self._symbols
            for event in (*self._events[BookUpdate, symbol][1:], *self._events[Trades, symbol])
        ]
        return max(statistics.median(delays), 0.0) if delays else None

    def _ack_problems(self) -> Iterator[str]:
        replies = {str(reply.req_id): reply for reply in self._events[Reply, ""] if reply.op == "subscribe"}
        for number, topic in enumerate(self._heard.topics):
            if (reply := replies.get(str(number))) is None:
                yield f"the subscription to {topic} was not answered"
            elif not reply.success:
                yield f"the subscription to {topic} was rejected: {reply.ret_msg[:100]!r}"

    def _update_ids(self, books: list[RebuiltBook]) -> Check:
        fine = f"{sum(book.messages for book in books):,} book messages came in order"
        for book in books:
            if book.unasked_snapshots:
                fine += f"; {book.symbol} sent a snapshot unasked, as Bybit may"
        problems = [problem for book in books for problem in book.sequence_problems]
        return judge("update_ids", problems, f"The daemon recovers from this. {IF_IT_STAYS}", fine)

    def _books(self, books: list[RebuiltBook], contracts: Mapping[str, Instrument]) -> Check:
        problems = [problem for book in books for problem in book.problems(contracts.get(book.symbol))]
        if any(self._heard.rest_books.values()):
            fine = (
                f"each has at least {min(book.agreement for book in books):.0%} of the levels that REST shows"
            )
        else:
            fine = "each was rebuilt, but REST gave none to compare"
        return judge("book", [*problems, *self._heard.rest_problems], IF_IT_STAYS, fine)

    def _ticker_problems(
        self, books: list[RebuiltBook], contracts: Mapping[str, Instrument]
    ) -> Iterator[str]:
        fields = {
            "mark": "mark price",
            "funding_rate": "funding rate",
            "next_funding_ms": "next funding time",
        }
        for book in books:
            symbol, tickers = book.symbol, self._events[Ticker, book.symbol]
            latest = {key: each for each in tickers for key in fields if getattr(each, key) is not None}
            if lacking := [name for key, name in fields.items() if key not in latest]:
                yield f"{symbol}'s ticker gave no {' or '.join(lacking)}"
                continue
            if problem := unlikely_rate(latest["funding_rate"].funding_rate, contracts.get(symbol)):
                yield f"{symbol}: {problem}"
            if book.mid and abs((mark := latest["mark"].mark) / book.mid - 1) > FURTHEST_MARK:
                yield f"{symbol}'s mark price is {mark:g}, and its book is at {book.mid:g}"
            due = latest["next_funding_ms"]
            if not -MINUTE <= (due.next_funding_ms - due.exchange_ms) * MILLISECOND <= DAY:
                when = iso_time(due.next_funding_ms * MILLISECOND)
                yield f"{symbol}'s next funding is at {when}, not within a day"

    def _trades(self) -> Check:
        ids = {
            symbol: Counter(trade_id for trades in self._events[Trades, symbol] for trade_id in trades.ids)
            for symbol in self._symbols
        }
        problems = [
            f"{symbol} sent a duplicate trade, or trades without ids"
            for symbol, counts in ids.items()
            if counts.total() > len(counts)
        ]
        remedy = f"The daemon drops repeats. {IF_IT_STAYS}"
        return judge("trades", problems, remedy, f"{sum(map(len, ids.values())):,} came, each once")

    def _klines(self) -> Check:
        problems, notes, frames = [], [], self._heard.frames
        first_ns, last_ns = (frames[0][0], frames[-1][0]) if frames else (0, 0)
        offset_ns = round(self._timing.offset_ms * MILLISECOND)
        lateness_s = []
        for symbol in self._symbols:
            klines = self._events[Kline, symbol]
            closes = Counter(kline.open_ns for kline in klines if kline.closed)
            lateness_s += [
                (each.time_ns - offset_ns - each.open_ns - MINUTE) / SECOND for each in klines if each.closed
            ]
            if not klines and last_ns - first_ns > LONGEST_KLINE_SILENCE_NS:
                problems.append(f"{symbol} sent no kline in over a minute")
            if closes.total() > len(closes):
                notes.append(f"{symbol} repeated a kline close, which is harmless")
            opens = sorted({kline.open_ns for kline in klines})
            for open_ns in sorted(set(opens) - closes.keys()):
                when = iso_time(open_ns + MINUTE)
                if open_ns < opens[-1]:
                    problems.append(f"{symbol} lost the kline close of {when}")
                elif (overdue_s := (last_ns - offset_ns - open_ns - MINUTE) / SECOND) > 1:
                    notes.append(f"{symbol}'s kline close of {when} is over {math.floor(overdue_s)} s late")
        fine = (
            f"closes were confirmed within {max(lateness_s):.1f} s"
            if lateness_s
            else "no close came meanwhile"
        )
        remedy = f"The daemon fetches such a bar, but does not trade on it. {IF_IT_STAYS}"
        return judge("klines", problems, remedy, "; ".join([fine, *notes]))
