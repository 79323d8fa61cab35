"""`history`."""

import re
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tickpaper.commands.options import DEFAULT_CONFIG, read_moment
from tickpaper.commands.terminal import progress_bar, say, warn
from tickpaper.errors import InputError, TickpaperError
from tickpaper.units import MILLISECOND, SECOND, iso_time

if TYPE_CHECKING:
    from collections.abc import Callable

    from tickpaper.bybit.rest import BybitRest
    from tickpaper.config.schema import Feed
    from tickpaper.data.downloads.together import Advance
    from tickpaper.settings import Universe

TRADES_URL = "https://public.bybit.com"
BOOKS_URL = "https://quote-saver.bycsi.com"
ARCHIVES_AT_ONCE = 4
BYBIT_OPENED = datetime(2018, 1, 1, tzinfo=UTC)
SETTLE_NS = 2 * SECOND  # a candle is stored for good, so its last trades get time to arrive


def history(
    symbols: Annotated[
        list[str] | None,
        Argument(metavar="[SYMBOL]...", help="By default, the config's feed.universe or feed.symbols."),
    ] = None,
    interval: Annotated[str, Option(help="1m 3m 5m 15m 30m 1h 2h 4h 6h 12h 1d 1w 1M.")] = "1h",
    since: Annotated[
        str | None,
        Option(help="A UTC date or time, or an age such as 90d. By default 365d, or 1d for archives."),
    ] = None,
    until: Annotated[str | None, Option(help="The same, and not included. By default now.")] = None,
    output: Annotated[Path, Option("--output", "-o", help="The folder to fill.")] = Path("history"),
    books: Annotated[bool, Option("--books", help="Get daily order-book archives, not candles.")] = False,
    trades: Annotated[bool, Option("--trades", help="Get daily trade archives, not candles.")] = False,
    top: Annotated[
        int | None,
        Option(min=1, max=1000, help="Get every symbol that was ever among this many by turnover."),
    ] = None,
    config: Annotated[
        Path | None,
        Option("--config", "-c", help="The config file. By default config.toml, if there is one."),
    ] = None,
    rest_url: Annotated[str | None, Option(help="By default, the config's feed.rest_url.")] = None,
    books_url: Annotated[str, Option(help="Where the order-book archives are.")] = BOOKS_URL,
    trades_url: Annotated[str, Option(help="Where the trade archives are.")] = TRADES_URL,
) -> None:
    """Download candles, or daily book and trade archives. Run it again to resume or to update."""
    from tickpaper.bybit.rest import BybitRest, RestError
    from tickpaper.data.downloads.archives import book_urls, trade_urls
    from tickpaper.data.downloads.universe import past_members

    feed = _feed(config)
    symbols, universe = _choice(symbols or [], top, feed)
    rest_url = rest_url or feed.rest_url
    for option, url in (("--rest-url", rest_url), ("--books-url", books_url), ("--trades-url", trades_url)):
        check_url(url, option)
    now = datetime.now(UTC)
    end = read_moment(until, "--until", now) if until else now
    start = read_moment(since, "--since", now) if since else end - timedelta(1 if books or trades else 365)
    if start >= min(end, now):
        raise InputError("--since must be in the past, and before --until")
    start = max(start, BYBIT_OPENED)
    rest, since_ns, until_ns = (
        BybitRest(rest_url),
        int(start.timestamp()) * SECOND,
        int(end.timestamp()) * SECOND,
    )
    try:
        if universe:
            say(f"Ranking by turnover, to find each day's top {universe.top}.")
            symbols = past_members(rest, universe, symbols, (since_ns, until_ns), warn)
            if not symbols:
                raise InputError("Bybit has no turnover from --since to --until")
        if books or trades:
            last = min(end - timedelta.resolution, now - timedelta(1)).date()  # today is not archived yet
            days = [start.date() + timedelta(n) for n in range((last - start.date()).days + 1)]
            kinds = {"book": (book_urls, books_url)} if books else {}
            lacks = _archives(
                symbols, days, output, kinds | ({"trade": (trade_urls, trades_url)} if trades else {})
            )
        else:
            lacks = _candles(symbols, interval, since_ns, until_ns if until else None, output, rest)
    except RestError as error:
        raise TickpaperError(f"{error}. What has arrived is kept; run the same command to go on") from None
    if lacks and (not universe or len(lacks) >= len(symbols)):
        raise InputError(lacks[0])
    for lack in lacks:
        warn(lack)


def check_url(url: str, option: str) -> str:
    if not re.match(r"https?://[^/\s]", url):
        raise InputError(f"{option} must start with https:// or http:// and name a host")
    return url


def _choice(given: list[str], top: int | None, feed: "Feed") -> "tuple[list[str], Universe | None]":
    """With a universe, the symbols are those to choose from, and none means all."""
    from msgspec import structs

    from tickpaper.config.load import check_symbols
    from tickpaper.settings import Universe

    universe = None if given else feed.universe
    if top:
        universe = structs.replace(feed.universe or Universe(), top=top)
    configured = () if top and not feed.universe else feed.symbols or ()
    symbols = [symbol.upper() for each in given or configured for symbol in each.split(",")]
    if not symbols and not universe:
        raise InputError("name a symbol, as in `tickpaper history BTCUSDT`, or give --top")
    check_symbols(symbols, "SYMBOL")
    return symbols, universe


def _feed(config: Path | None) -> "Feed":
    """Only [feed] is read, so that a model not yet trained does not stand in the way of its data."""
    from tickpaper.config.file import blamed_on, read_toml
    from tickpaper.config.schema import Feed
    from tickpaper.validation import read_table

    if config is None and not DEFAULT_CONFIG.exists():
        return Feed()
    path = config or DEFAULT_CONFIG
    document = read_toml(path)
    with blamed_on(path):
        return read_table(document.get("feed", {}), Feed, "feed", path.parent)


def _candles(
    symbols: list[str], interval: str, since_ns: int, until_ns: int | None, folder: Path, rest: "BybitRest"
) -> list[str]:
    """Returns what Bybit lacked."""
    from tickpaper.bars.bar import INTERVALS_NS, bar_close_ns
    from tickpaper.bybit.intervals import OUR_INTERVALS
    from tickpaper.data.downloads.archives import WHOLE_FILE
    from tickpaper.data.downloads.candle_file import CandleFile
    from tickpaper.data.downloads.candles import CandleDownload
    from tickpaper.data.downloads.retry import with_retries
    from tickpaper.data.downloads.together import run_together

    interval = OUR_INTERVALS.get(interval, interval)
    if interval not in INTERVALS_NS:
        raise InputError(f"--interval is {interval!r}; use one of {' '.join(INTERVALS_NS)}")
    now_ns = with_retries(rest.server_time_ms, warn) * MILLISECOND - SETTLE_NS
    span = since_ns, min(until_ns or now_ns, now_ns)

    def fetch(symbol: str, advance: "Advance") -> Path | None:
        file = CandleFile(folder, symbol, interval)
        download, held = CandleDownload(rest, file, *span, warn), len(file)
        say(f"{symbol}: {download.pages:,} page(s) of {interval} candles to get.")
        download.run(lambda pages: advance(pages * WHOLE_FILE // download.pages))
        if not file:
            return None
        held_span = f"{iso_time(file.first_open_ns)} to {iso_time(bar_close_ns(file.last_open_ns, interval))}"
        say(f"{symbol}: {len(file):,} candles ({len(file) - held:,} new), {held_span}.")
        return file.path

    with progress_bar("candles", len(symbols) * WHOLE_FILE) as advance:
        paths = run_together((partial(fetch, symbol) for symbol in symbols), advance)
    for path in filter(None, paths):
        print(path)
    lack = f"Bybit has no closed {interval} candles of {{}} from --since to --until"
    return [lack.format(symbol) for symbol, path in zip(symbols, paths, strict=True) if not path]


def _archives(
    symbols: list[str],
    days: list[date],
    folder: Path,
    kinds: "dict[str, tuple[Callable[[str, str, date], list[str]], str]]",
) -> list[str]:
    """Returns what Bybit lacked altogether."""
    from tickpaper.data.downloads.archives import WHOLE_FILE, fetch_archive
    from tickpaper.data.downloads.together import run_together

    if not days:
        raise InputError("a day is archived only after it ends; give an earlier --since")
    wanted = {
        (symbol, kind): [urls(base_url, symbol, day) for day in days]
        for symbol in symbols
        for kind, (urls, base_url) in kinds.items()
    }
    jobs = [partial(fetch_archive, urls, folder, warn) for each in wanted.values() for urls in each]
    with progress_bar("archives", len(jobs) * WHOLE_FILE) as advance:
        fetched = iter(run_together(jobs, advance, ARCHIVES_AT_ONCE))
    lacks = []
    for symbol, kind in wanted:
        paths = {day: next(fetched) for day in days}
        for path in filter(None, paths.values()):
            print(path)
        if missing := [day for day, path in paths.items() if not path]:
            span = f"from {missing[0]} to {missing[-1]}"
            lack = f"{symbol} has no {kind} archive for {len(missing)} day(s), {span}"
            if len(missing) < len(days):
                warn(lack)
            else:
                lacks.append(f"{lack}; check the symbol, and allow some hours for a day to be published")
    return lacks


COMMANDS = {"Study": [history]}
