"""`history`."""

import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tickpaper.commands.options import DEFAULT_CONFIG
from tickpaper.commands.terminal import progress_bar, say, warn
from tickpaper.errors import InputError, TickpaperError
from tickpaper.units import MILLISECOND, SECOND, iso_time

if TYPE_CHECKING:
    from collections.abc import Callable

    from tickpaper.config.schema import Feed

TRADES_URL = "https://public.bybit.com"
BOOKS_URL = "https://quote-saver.bycsi.com"
BYBIT_OPENED = datetime(2018, 1, 1, tzinfo=UTC)
SETTLE_NS = 2 * SECOND  # a candle is stored for good, so its last trades get time to arrive


def history(
    symbols: Annotated[
        list[str] | None, Argument(metavar="[SYMBOL]...", help="By default, the config's feed.symbols.")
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
    config: Annotated[
        Path | None,
        Option("--config", "-c", help="The config file. By default config.toml, if there is one."),
    ] = None,
    rest_url: Annotated[str | None, Option(help="By default, the config's feed.rest_url.")] = None,
    books_url: Annotated[str, Option(help="Where the order-book archives are.")] = BOOKS_URL,
    trades_url: Annotated[str, Option(help="Where the trade archives are.")] = TRADES_URL,
) -> None:
    """Download candles, or daily book and trade archives. Run it again to resume or to update."""
    from tickpaper.bybit.rest import RestError
    from tickpaper.config.load import check_symbols
    from tickpaper.data.downloads.archives import book_urls, trade_urls

    feed = _feed(config)
    symbols = [symbol.upper() for given in symbols or feed.symbols or () for symbol in given.split(",")]
    if not symbols:
        raise InputError("name a symbol, as in `tickpaper history BTCUSDT`")
    check_symbols(symbols, "SYMBOL")
    rest_url = rest_url or feed.rest_url
    for option, url in (("--rest-url", rest_url), ("--books-url", books_url), ("--trades-url", trades_url)):
        if not re.match(r"https?://[^/\s]", url):
            raise InputError(f"{option} must start with https:// or http:// and name a host")
    now = datetime.now(UTC)
    end = _moment(until, "--until", now) if until else now
    start = _moment(since, "--since", now) if since else end - timedelta(1 if books or trades else 365)
    if start >= min(end, now):
        raise InputError("--since must be in the past, and before --until")
    start = max(start, BYBIT_OPENED)
    try:
        if books or trades:
            last = min(end - timedelta.resolution, now - timedelta(1)).date()  # today is not archived yet
            days = [start.date() + timedelta(n) for n in range((last - start.date()).days + 1)]
            kinds = {"book": (book_urls, books_url)} if books else {}
            _archives(symbols, days, output, kinds | ({"trade": (trade_urls, trades_url)} if trades else {}))
        else:
            span = int(start.timestamp()) * SECOND, int(end.timestamp()) * SECOND if until else None
            _candles(symbols, interval, *span, output, rest_url)
    except RestError as error:
        raise TickpaperError(f"{error}. What has arrived is kept; run the same command to go on") from None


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


def _moment(text: str, option: str, now: datetime) -> datetime:
    try:
        if age := re.fullmatch(r"(\d+)([hdwy])", text):
            return now - timedelta(hours=int(age[1]) * {"h": 1, "d": 24, "w": 168, "y": 8760}[age[2]])
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{option} is {text!r}; write it as 2025-01-31, 2025-01-31T13:00 or 90d") from None


def _candles(
    symbols: list[str], interval: str, since_ns: int, until_ns: int | None, folder: Path, url: str
) -> None:
    from tickpaper.bars.bar import INTERVALS_NS, bar_close_ns
    from tickpaper.bybit.intervals import OUR_INTERVALS
    from tickpaper.bybit.rest import BybitRest
    from tickpaper.data.downloads.candle_file import CandleFile
    from tickpaper.data.downloads.candles import CandleDownload
    from tickpaper.data.downloads.retry import with_retries

    interval = OUR_INTERVALS.get(interval, interval)
    if interval not in INTERVALS_NS:
        raise InputError(f"--interval is {interval!r}; use one of {' '.join(INTERVALS_NS)}")
    rest = BybitRest(url)
    for symbol in symbols:
        file = CandleFile(folder, symbol, interval)
        now_ns = with_retries(rest.server_time_ms, warn) * MILLISECOND - SETTLE_NS
        download, held = (
            CandleDownload(rest, file, since_ns, min(until_ns or now_ns, now_ns), warn),
            len(file),
        )
        say(f"{symbol}: {download.pages:,} page(s) of {interval} candles to get.")
        with progress_bar(symbol, download.pages) as advance:
            download.run(advance or (lambda _: None))
        if not file:
            raise InputError(f"Bybit has no closed {interval} candles of {symbol} from --since to --until")
        span = f"{iso_time(file.first_open_ns)} to {iso_time(bar_close_ns(file.last_open_ns, interval))}"
        say(f"{symbol}: {len(file):,} candles ({len(file) - held:,} new), {span}.")
        print(file.path)


def _archives(
    symbols: list[str],
    days: list[date],
    folder: Path,
    kinds: "dict[str, tuple[Callable[[str, str, date], list[str]], str]]",
) -> None:
    from tickpaper.data.downloads.archives import WHOLE_FILE, fetch_archive

    if not days:
        raise InputError("a day is archived only after it ends; give an earlier --since")
    for symbol in symbols:
        for kind, (urls, base_url) in kinds.items():
            with progress_bar(f"{symbol} {kind}s", len(days) * WHOLE_FILE) as advance:
                paths = {
                    day: fetch_archive(urls(base_url, symbol, day), folder, warn, advance or (lambda _: None))
                    for day in days
                }
            missing = [day for day, path in paths.items() if not path]
            lack = f"{symbol} has no {kind} archive for {len(missing)} day(s), from {{}} to {{}}"
            if len(missing) == len(days):
                mend = "check the symbol, and allow some hours for a day to be published"
                raise InputError(f"{lack.format(days[0], days[-1])}; {mend}")
            if missing:
                warn(lack.format(missing[0], missing[-1]))
            print(*filter(None, paths.values()), sep="\n")


COMMANDS = {"Study": [history]}
