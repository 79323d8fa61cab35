"""A ranking as a table, as JSON and CSV, and as a page."""

import io
from pathlib import Path

from tickpaper.report import wording
from tickpaper.report.doubts import swing
from tickpaper.report.stops import stop_flags
from tickpaper.report.summary import Table
from tickpaper.report.wording import number, signed, spelled
from tickpaper.storage.export import as_text, write_csv
from tickpaper.storage.outputs import replacing
from tickpaper.sweep.folder import SweepFolder, write_json
from tickpaper.sweep.page import write_page
from tickpaper.sweep.ranking import Ranked, Ranking

ROWS_IN_TERMINAL = 25


def keys_varied(ranking: Ranking) -> list[str]:
    return list(dict.fromkeys(key for variant in ranking.variants for key in variant.values))


def table(ranking: Ranking) -> Table:
    keys = keys_varied(ranking)
    header = ["variant", *keys, "verdict", "net PnL", "deciding interval", "deflated Sharpe", "round trips"]
    return header, [
        [
            variant.name,
            *(spelled(variant.values.get(key, "")) for key in keys),
            wording.flagged_verdict(variant),
            signed(variant.net_pnl),
            _deciding(variant),
            number(variant.deflated_sharpe),
            number(variant.round_trips, 0),
        ]
        for variant in ranking.variants[:ROWS_IN_TERMINAL]
    ]


def _deciding(variant: Ranked) -> str:
    name, interval = wording.deciding_interval(variant)
    return wording.bounds(interval) if interval is variant.interval else f"{name}: {wording.bounds(interval)}"


def write_outputs(ranking: Ranking, folder: Path) -> None:
    write_json(SweepFolder(folder).results, ranking)
    with replacing(folder / "results.csv") as file:
        file.write(_as_csv(ranking).encode())
    write_page(ranking, folder)


def _as_csv(ranking: Ranking) -> str:
    keys, out = keys_varied(ranking), io.StringIO()
    figures = ("verdict", "net_pnl", "deflated_sharpe", "independent_bets", "round_trips", "first_span_pnl")
    notes = ("interval_low", "interval_high", "caveats", "stops", "worse_usdt", "better_usdt", "simulated")
    rows: list[list[object]] = [["name", "strategy", *keys, *figures, *notes]]
    for variant in ranking.variants:
        values = [variant.values.get(key, "") for key in keys]
        values = [value if type(value) in (int, float) else spelled(value) for value in values]
        found = [getattr(variant, figure) for figure in figures]
        found += [variant.interval.low, variant.interval.high, wording.caveat_flags(variant)]
        found += [stop_flags(variant.stops), *swing(variant.caveats), int(ranking.simulated)]
        rows.append([variant.name, variant.strategy, *values, *found])
    header, *cells = ([as_text(cell) for cell in row] for row in rows)
    write_csv(out, map(str, header), cells)
    return out.getvalue()
