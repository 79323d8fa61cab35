"""Files from public bug reports, each against its right value or its reference."""

import re

import numpy as np
import pytest

from support import replay
from tickpaper.data.candles import read_candles
from tickpaper.data.inputs import Inputs
from tickpaper.data.orders import read_orders
from tickpaper.errors import InputError
from tickpaper.storage.lines import CutShortError, read_blocks

PERCENT = "funding-in-percent/BYBIT_BTCUSDT.P, 60_1a2b3.csv"


@pytest.fixture
def cases(shared_data):
    return shared_data.parent / "cases"


@pytest.fixture
def run(cases, tmp_path):
    def run(file, *symbols, config="hold"):
        text, instruments = (cases / f"{config}.toml").read_text(), cases / "instruments.json"
        return replay(
            cases / file, text, tmp_path / "state", instruments, symbols, run.warnings.append
        ).accounts[0]

    run.warnings = []
    return run


@pytest.mark.parametrize(
    ("file", "symbols", "figure", "right"),
    [
        ("yfinance-wrong-ticker/crypto.csv", ["ETHUSDT"], "net_pnl", -446.58),
        ("ordinary-files-refused/ETH-USD.csv", ["ETHUSDT"], "net_pnl", -446.58),
        ("ordinary-files-refused/BTCUSDT-numbered-header.csv", [], "net_pnl", 15.24),
        ("ordinary-files-refused/BTCUSDT-utc8.csv", [], "net_pnl", 22.32),
        ("freqtrade-funding-file", [], "funding", -1.07),
    ],
)
def test_right_values(run, file, symbols, figure, right):
    assert float(getattr(run(file, *symbols), figure)) == pytest.approx(right, abs=0.01)


def test_percentages_are_read_once_the_title_says_so(run, cases, tmp_path):
    (tmp_path / "BTCUSDT.csv").write_text((cases / PERCENT).read_text().replace("Rate", "Rate (%)"))
    assert float(run(tmp_path / "BTCUSDT.csv").funding) == pytest.approx(-21.96, abs=0.01)


@pytest.mark.parametrize(
    ("file", "symbols", "problem"),
    [
        (PERCENT, [], r"cap, so it may be a percentage.*Funding Rate \(%\)"),
        ("thousandfold-coins/PEPE_USDT-1h.feather", ["1000PEPEUSDT"], "multiply the prices by 1000"),
        (
            "ordinary-files-refused/BTCUSDT-local-time.csv",
            [],
            "2024-10-27 02:00 comes twice, as at a clock change",
        ),
        (
            "ordinary-files-refused/deribit_incremental_book_L2_BTC-PERPETUAL.csv",
            [],
            "Tardis's file .* on deribit",
        ),
        (
            "ordinary-files-refused/BTCUSDT-aggTrades-2021-01-08.csv",
            [],
            "Binance's list of trades or aggTrades",
        ),
    ],
)
def test_refusals_name_the_cause(run, file, symbols, problem):
    with pytest.raises(InputError, match=problem):
        run(file, *symbols)


@pytest.mark.parametrize(
    ("file", "config", "warning"),
    [
        ("thousandfold-coins/PEPE_USDT-1h.feather", "hold", "did you mean 1000PEPEUSDT, whose price"),
        (
            "delisted-symbol",
            "hold",
            r"instruments.json terms are worked out from the file for MATICUSDT \(tick 0.0001",
        ),
        ("collector-second-day/btcusdt_20260810.gz", "fast", "no snapshot came.* the day before"),
    ],
)
def test_warnings_name_the_cause(run, file, config, warning):
    assert run(file, config=config).fills == (config == "hold")
    assert re.search(warning, " ".join(run.warnings))


@pytest.mark.parametrize("name", ["BTCUSDT.json", "BTCUSDT-kraken.csv"])
def test_prices_without_a_header_show_their_order(cases, name):
    folder = cases / "headerless-column-order"
    [found], [reference] = (read_candles([folder / each], print) for each in (name, "reference-BTCUSDT.csv"))
    assert found.bars.tobytes() == reference.bars.tobytes()


def test_the_advice_on_local_time_gives_the_right_times(cases, tmp_path):
    folder = cases / "ordinary-files-refused"
    text = (folder / "BTCUSDT-local-time.csv").read_text().replace("time", "time (Europe/Berlin)")
    (tmp_path / "BTCUSDT.csv").write_text(text)
    [local], [utc8] = (
        read_candles([path], print) for path in (tmp_path / "BTCUSDT.csv", folder / "BTCUSDT-utc8.csv")
    )
    np.testing.assert_array_equal(local.bars["open_ns"], utc8.bars["open_ns"])


def test_a_binance_zip_without_a_header(cases):
    assert (
        len(Inputs([cases / "binance-zip-without-header/BTCUSDT-1h-2025-01.zip"], print).candles[0].bars)
        == 744
    )


def test_an_unfinished_gzip_gives_its_whole_lines(cases):
    lines = []
    with pytest.raises(CutShortError):
        for block in read_blocks(cases / "unfinished-gzip/btcusdt_20260809.gz"):
            lines += block
    assert len(lines) == 328


def test_bybits_order_history_is_read_and_its_list_of_fills_refused(cases):
    [order] = read_orders(cases / "shadow-bybit-history/api.csv", print).orders
    assert (order.placed_ns, order.cancel_ns) == (1786310820037 * 10**6, 1786310840037 * 10**6)
    with pytest.raises(InputError, match="lacks the time when each order was placed"):
        read_orders(cases / "shadow-bybit-history/export.csv", print)
