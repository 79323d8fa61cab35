"""Where the data cannot tell what a strategy would have made: how far that goes, and what would settle it."""

from collections.abc import Iterable

from tickpaper.report.results import Caveat, CaveatKind

# What is unknown, and what would settle it.
DOUBTS: dict[CaveatKind, tuple[str, str]] = {
    "both_exits": (
        "some candles reached both a winning exit and a stop or an entry, and do not say which came first",
        "finer candles or a tape",
    ),
    "bounce": (
        "the prices bounce as if the spread were wider than the one charged",
        "a tape with the book, or the true spread in broker.candle_spread_bps",
    ),
    "missing_funding": (
        "the input lacks funding rates, or does not show what was held at a settlement",
        "a tape with tickers, or hourly candles with a funding_rate column, as `tickpaper history` downloads",
    ),
    "hole": ("candles are missing, and nothing could trade in the hole", "a file with those candles"),
    "jump": (
        "the price jumps as at a split or a change of contract, which may have been no gain or loss",
        "a file that is adjusted for the jump, or cut at it",
    ),
    "ended_early": (
        "a symbol's prices end before the others' do, and its last price may not have been on offer",
        "the rest of its prices, or a replay that ends with it",
    ),
    "lost_history": (
        "part of the journal was lost, so the account shows a result that no fill accounts for, and the "
        "fees, trips, drawdowns and halts of that time are not the real ones",
        "a backup of the journal",
    ),
    "lost_ending": (
        "the run went further than its files could be recovered, and what it made or lost then is left out",
        "a backup of the journal",
    ),
}


def doubt(kind: CaveatKind, worse_usdt: float, better_usdt: float, largest: str) -> Caveat:
    """`largest` describes the case that weighs most."""
    unknown, remedy = DOUBTS[kind]
    ways = [
        f"{amount:,.2f} USDT {way}"
        for amount, way in ((worse_usdt, "lower"), (better_usdt, "higher"))
        if round(amount, 2)
    ]
    no_swing = "How much is unknown" if kind == "lost_ending" else "It moved no money that is known of"
    swing = f"The net PnL could be {' or '.join(ways)}" if ways else no_swing
    detail = f"{unknown} ({largest}). {swing}. What would settle it: {remedy}"
    return Caveat(kind, detail, worse_usdt, better_usdt, largest)


def is_negligible(caveat: Caveat) -> bool:
    """A bounce is nothing but its swing, where a hole or a jump is worth knowing of in any case."""
    return caveat.kind == "bounce" and not round(caveat.worse_usdt + caveat.better_usdt, 2)


def merged(caveats: Iterable[Caveat]) -> list[Caveat]:
    """Those of several spans as one list, in which each kind of doubt stands once with its swings added."""
    caveats = list(caveats)
    found = list(dict.fromkeys(caveat for caveat in caveats if caveat.kind not in DOUBTS))
    for kind in DOUBTS:
        if own := [caveat for caveat in caveats if caveat.kind == kind]:
            largest = max(own, key=lambda caveat: caveat.worse_usdt + caveat.better_usdt).largest
            found.append(doubt(kind, *swing(own), largest))
    return found


def swing(caveats: Iterable[Caveat]) -> tuple[float, float]:
    """How much lower, and how much higher, the net PnL could be for all of these together."""
    worse = better = 0.0
    for caveat in caveats:
        worse, better = worse + caveat.worse_usdt, better + caveat.better_usdt
    return worse, better
