"""Which column of a candle file is which."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tickpaper.arrays import Array
from tickpaper.bars.bar import OPTIONAL_COLUMNS, PRICE_COLUMNS
from tickpaper.data.symbols import as_symbol
from tickpaper.data.tables import Layout, Table, read_numbers, read_times
from tickpaper.data.tables.table import without_copy_number
from tickpaper.input_limits import CANDLE_FILE

PRICES = ("open", "high", "low", "close")
SETTLEMENT_TIMES = ("calctime", "fundingtime", "fundingratetimestamp")  # as Binance and Bybit title them
SAMPLE_ROWS = 1_000
BINANCE_WIDTH = 12
WIDEST_USUAL_RANGE = 1.5  # high over low

_SPELLINGS = {
    "moment": "opentime openns starttime start unix unixtimestamp unixtime timestamp epoch datetime "
    "(?:open)?(?:timestamp|datetime|time)(?:utc|gmt|ms|s|us|ns) gmttime utctime localtime timeopen "
    f"timeperiodstart opendate ts t {' '.join(SETTLEMENT_TIMES)}",
    "date": "date dateutc day dtyyyymmdd tradedate",
    "time": "time hour",
    "close_time": "closetime endtime timeclose",
    "index": "index",  # the time, if nothing else is
    "open": "open openprice priceopen opening openusdt? o",
    "high": "high highprice pricehigh max highusdt? h",
    "low": "low lowprice pricelow min lowusdt? l",
    "close": "close closeprice priceclose closing closelast closeusdt? last price c",
    "volume": "volume vol basevolume realvolume v "
    "vol(?:ume)?+(?!usd|quote|to$|ma$|sma|atil)[a-z0-9]+ vol(?:ume)?usdt?",
    "tick_volume": "tickvol tickvolume",
    "taker_buy_volume": "takerbuyvolume takerbuybase(?:asset)?(?:vol|volume)?",
    "funding_rate": "fundingrate funding lastfundingrate",
    "open_interest": "openinterest oi",
    "long_short_ratio": "longshortratio",
    "long_liquidations": "longliquidations",
    "short_liquidations": "shortliquidations",
    "symbol": "symbol ticker pair instrument",
}
CANDLES = Layout(
    _SPELLINGS,
    ("time", *PRICES),
    "a time (or date), open, high, low and close, and may have volume",
    CANDLE_FILE,
    numbers=(*PRICE_COLUMNS, *OPTIONAL_COLUMNS, "tick_volume"),
)


def candle_tables(saved: Table, warn: Callable[[str], None]) -> Iterator[tuple[str | None, Table]]:
    """Under our names. Where tickers stand side by side, there is one table for each, with its symbol."""
    if all(str(title).isdigit() for title in saved.frame.columns):
        yield None, _by_position(saved, warn)
        return
    titles, tickers, frame = _two_rows_of_titles(saved)
    titles[:1] = [title or "index" for title in titles[:1]]
    for ticker in dict.fromkeys(filter(None, tickers)) or [""]:
        own = [at for at, each in enumerate(tickers) if each in (ticker, "")]
        columns = frame.iloc[:, own].set_axis([titles[at] for at in own], axis=1)
        yield as_symbol(ticker) or None, replace(saved, frame=columns).select(CANDLES)


def _two_rows_of_titles(saved: Table) -> tuple[list[str], list[str], pd.DataFrame]:
    """Each column's title and ticker, and the rows under them. yfinance saves either one on top."""
    frame, titles = saved.frame, list(saved.frame.columns)
    if frame.columns.nlevels == 2:
        pairs = [pair if CANDLES.find(pair[:1]) or not pair[1] else pair[::-1] for pair in titles]
        return [title for title, _ in pairs], [ticker for _, ticker in pairs], frame
    below = frame.iloc[0].astype("string").fillna("").str.strip().tolist() if len(frame) else []
    repeats = len(set(titles)) < len(titles)
    for tickers, start in ((below, 1), (list(saved.above), 0)):
        names_tickers = tickers[:1] == ["Ticker"] or (repeats and tickers[:1] == [""] == titles[:1])
        if names_tickers and len(tickers) == len(titles):
            start += frame.iloc[start : start + 1, 1:].isna().all(axis=None)  # the index's name
            return ["date", *map(without_copy_number, titles[1:])], ["", *tickers[1:]], frame.iloc[start:]
    return titles, [""] * len(titles), frame


def _by_position(saved: Table, warn: Callable[[str], None]) -> Table:
    """A time and four prices come first. The prices themselves show their order."""
    frame = saved.frame.dropna(how="all") if saved.frame.iloc[:, :1].isna().any(axis=None) else saved.frame
    first = frame.iloc[0].dropna() if len(frame) else pd.Series()
    if list(first) == [str(at) for at in range(len(first))]:  # pandas numbers the columns, and maybe the rows
        frame = frame[first.index][1:]
    width = frame.shape[1]
    times = ["date", "time"] if width > 1 and ":" in str(frame.iloc[:1, 1].tolist()) else ["timestamp"]

    def named(rows: pd.DataFrame, names: list[str]) -> Table:
        titles = [*times, *names, *map(str, range(width))][:width]
        return replace(saved, frame=rows.set_axis(titles, axis=1)).select(CANDLES)

    sample = named(frame[:-1][:SAMPLE_ROWS], [*PRICES, "volume"])
    if len(sample.frame) < 2:
        return named(frame, [*PRICES, "volume"])
    numbers = read_numbers(sample, [name for name in (*PRICES, "volume") if name in sample.frame])
    rows = np.stack(list(numbers.values()), axis=1)[np.argsort(read_times(sample, evenly_spaced=True)[0])]
    names = _shown_order(rows[:, :4])
    fifth = rows[:, -1]
    is_a_price = (rows[:, :4].min(axis=1) <= fifth) & (fifth <= rows[:, :4].max(axis=1))
    has_mean_price = width > len(times) + 5 and is_a_price.sum() > 0.9 * (fifth > 0).sum()  # Kraken
    names += ["mean_price", "volume"] if has_mean_price else ["volume"]
    if names != [*PRICES, "volume"]:
        warn(f"{saved.path} has no header, and its numbers show the column order time, {', '.join(names)}")
    elif width >= BINANCE_WIDTH and frame.iloc[:, BINANCE_WIDTH:].isna().all(axis=None) and len(times) == 1:
        names += ["close_time", "turnover", "trades", "taker_buy_volume"]
    return named(frame, names)


@np.errstate(all="ignore")  # an infinite price is refused later
def _shown_order(prices: Array) -> list[str]:
    """The high and low hold the others, and an open lies near the close before it."""
    tops = (prices == prices.max(axis=1, keepdims=True)).sum(axis=0)
    bottoms = (prices == prices.min(axis=1, keepdims=True)).sum(axis=0)
    high = max((1, 0, 2, 3), key=tops.__getitem__)  # a tie goes to the usual place
    low = max((at for at in (2, 0, 1, 3) if at != high), key=bottoms.__getitem__)
    if np.nanmedian(prices[:, high] / prices[:, low].clip(1e-30)) > WIDEST_USUAL_RANGE:
        return list(PRICES)  # one of them is no price, which the checks will say
    first, last = (at for at in range(4) if at not in (high, low))
    straight, swapped = (
        np.nansum(abs(prices[1:, a] - prices[:-1, b])) for a, b in ((first, last), (last, first))
    )
    places = (last, high, low, first) if swapped < straight / 2 else (first, high, low, last)
    return [name for _, name in sorted(zip(places, PRICES, strict=True))]
