import gzip
import json
from decimal import Decimal as D

import pytest

from support import export, replay, tickpaper, write_market
from tickpaper.errors import InputError
from tickpaper.replay.verify import verify
from tickpaper.simulator import GeneratedMarket, serve_in_thread
from tickpaper.storage.folder import StateFolder

TABLES = ("fills", "orders", "signals", "ledger", "equity", "accounts")
STRATEGIES = {
    "online": 'kind = "online_softmax"',
    "coin": 'kind = "random"\nevery_s = 2\nseed = 1',
    "whale": 'kind = "random"\nevery_s = 2\nseed = 1\nbalance = 1e7\nnotional = 2e5',
    "maker": 'kind = "imbalance"\nexecution = { style = "post_only", timeout_s = 3 }',
    "hold": 'kind = "hold"',
}


def config_of(*names):
    return "\n".join(f"[strategies.{name}]\n{STRATEGIES[name]}" for name in names or STRATEGIES)


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    return write_market(
        tmp_path_factory.mktemp("market"), GeneratedMarket(["BTCUSDT", "ETHUSDT"], edge_bps=3), 120
    )


@pytest.fixture(scope="module")
def whole(market, tmp_path_factory):
    state = tmp_path_factory.mktemp("whole") / "state"
    replay(market[0], config_of(), state, market[1])
    return state


def test_two_replays_in_different_processes_give_identical_exports(market, whole, tmp_path):
    arguments = (
        "-c",
        whole.with_suffix(".toml"),
        "--state-dir",
        tmp_path / "again",
        "--instruments",
        market[1],
    )
    shown = tickpaper("replay", market[0], *arguments).stdout
    for table in TABLES:
        assert export(tmp_path / "again", table) == export(whole, table) != []
    for account in export(whole, "accounts"):
        assert f"{D(account['equity']):.2f}" in shown
    assert tickpaper("export", whole, "fills").stdout.count("\n") == len(export(whole, "fills")) + 1


def test_cutting_a_tape_short_changes_no_earlier_result(market, whole, tmp_path):
    lines = market[0].read_bytes().splitlines(keepends=True)
    (tmp_path / "cut.tape").write_bytes(b"".join(lines[:7001]))
    replay(tmp_path / "cut.tape", config_of(), tmp_path / "cut", market[1])
    for table in ("fills", "signals", "ledger", "equity", "order_updates"):
        earlier = export(tmp_path / "cut", table)
        assert earlier == export(whole, table)[: len(earlier)] != []
        assert int(export(whole, table)[len(earlier)]["time_ns"]) >= int(lines[7000].split()[0])


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_strategy_gets_the_same_result_alone_as_in_company(market, whole, tmp_path, name):
    replay(market[0], config_of(name), tmp_path / "alone", market[1])
    for table in TABLES:
        assert (
            export(tmp_path / "alone", table)
            == [row for row in export(whole, table) if row["strategy"] == name]
            != []
        )


def test_a_replay_can_be_verified(whole):
    assert verify(StateFolder(whole)).rows["fills"] == len(export(whole, "fills"))


def test_replay_never_overwrites(market, whole):
    before = (whole / "journal.sqlite").read_bytes()
    result = tickpaper(
        "replay", market[0], "-c", whole.with_suffix(".toml"), "--state-dir", whole, check=False
    )
    assert (result.returncode, "never overwrites" in result.stderr) == (2, True)
    assert (whole / "journal.sqlite").read_bytes() == before


def test_a_replay_that_fails_leaves_nothing_behind(market, tmp_path):
    (tmp_path / "bad.tape").write_bytes(market[0].read_bytes() + b"garbage\n" + b"more\n")
    with pytest.raises(InputError, match="line"):
        replay(tmp_path / "bad.tape", config_of(), tmp_path / "state", market[1])
    assert not (tmp_path / "state").exists()


def test_without_a_file_instruments_come_from_bybit_all_pages(market, whole, tmp_path):
    with serve_in_thread(GeneratedMarket(["BTCUSDT", "ETHUSDT"]), extra_contracts=2100) as exchange:
        replay(market[0], f'[feed]\nrest_url = "{exchange.rest_url}"\n{config_of()}', tmp_path / "state")
        assert exchange.counters.rest_calls["instruments-info"] == 3 + 1  # and the pre-market list
    assert export(tmp_path / "state", "fills") == export(whole, "fills")
    with pytest.raises(InputError, match="--instruments"):
        replay(market[0], f'[feed]\nrest_url = "{exchange.rest_url}"\n{config_of()}', tmp_path / "offline")


def test_a_symbol_that_is_not_a_usdt_perpetual_is_refused(market, tmp_path):
    reply = json.loads(market[1].read_text())
    reply["result"]["list"][0]["contractType"] = "LinearFutures"
    (tmp_path / "dated.json").write_text(json.dumps(reply))
    with pytest.raises(InputError, match=r"BTCUSDT is a LinearFutures .* only USDT perpetuals"):
        replay(market[0], config_of(), tmp_path / "state", tmp_path / "dated.json", ["BTCUSDT"])


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        ('kind = "hold"\nsymbols = ["SOLUSDT"]', "none of the symbols of strategies.a"),
        ('kind = "hold"\nexecution.style = "post_only"', "no resting order of a could fill"),
        ('kind = "hopfield_patterns"', "a never finished warming up on BTCUSDT"),
    ],
)
def test_a_strategy_that_the_input_gave_no_chance_to_trade_is_pointed_out(market, tmp_path, table, warning):
    lines = market[0].read_bytes().splitlines(keepends=True)[:500]
    (tmp_path / "book.tape").write_bytes(b"".join(line for line in lines if b"orderbook" in line))
    warnings = []
    replay(
        tmp_path / "book.tape", f"[strategies.a]\n{table}", tmp_path / "s", market[1], warn=warnings.append
    )
    assert warning in warnings[0]


def test_a_name_that_looks_like_a_formula_is_exported_as_text(market, tmp_path):
    replay(market[0], '[strategies."=1+1"]\nkind = "hold"\nexposure = -1', tmp_path / "state", market[1])
    fill = export(tmp_path / "state", "fills")[0]
    assert (fill["strategy"], fill["order_id"], D(fill["position"]) < 0) == ("'=1+1", "'=1+1-1", True)


@pytest.mark.parametrize(
    "name",
    [
        "binance-btcusdt-2023-04-04",
        "binance-btcusdt-2024-08-08",
        "binance-ethusdt-2024-08-08",
        "bybit-btc-eth-2026-08-09",
    ],
)
def test_on_real_tapes_each_market_order_fills_after_its_latency_from_the_book_of_then(
    shared_data, tmp_path, name
):
    tape = shared_data / f"tapes/{name}.tape.gz"
    instruments = shared_data / f"tapes/instruments-{'bybit' if 'bybit' in name else 'other-venues'}.json"
    replay(tape, config_of("coin", "whale"), tmp_path / "state", instruments)
    sent = {order["order_id"]: int(order["time_ns"]) for order in export(tmp_path / "state", "orders")}
    fills, books = export(tmp_path / "state", "fills")[::-1], {}
    assert len(fills) > 40
    for line in gzip.decompress(tape.read_bytes()).splitlines():
        stamp, frame = line.split(b" ", 1)
        while fills and int(fills[-1]["time_ns"]) <= int(stamp):
            fill = fills.pop()
            side = books[fill["symbol"]]["a" if fill["side"] == "buy" else "b"]
            assert int(fill["time_ns"]) == sent[fill["order_id"]] + 250_000_000
            assert 0 < D(fill["qty"]) <= side[D(fill["price"])]
            assert D(fill["fee"]) == D(fill["qty"]) * D(fill["price"]) * D("0.00055")
        message = json.loads(frame)
        if message.get("topic", "").startswith("orderbook"):
            book = books.setdefault(message["data"]["s"], {"a": {}, "b": {}})
            for key, side in book.items():
                side.update((D(price), D(size)) for price, size in message["data"][key])
    assert fills == []


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("2024-12-01_XRPUSDT_ob500.data.zip", 50),
        ("FXSUSDT2023-10-10.csv", 33),
        ("liquidation-and-pongs.jsonl", 1),
        ("orderbook-1-deltas.jsonl", 2354),
        ("orderbook-1-snapshots.jsonl", 198),
        ("orderbook-1000.jsonl", 5),
    ],
)
def test_every_kind_of_bybit_file_is_read(shared_data, tmp_path, name, events):
    instruments = shared_data / "tapes/instruments-bybit.json"
    outcome = replay(shared_data / "bybit-files" / name, config_of(), tmp_path / "state", instruments)
    assert outcome.events == events
    assert "book_resync" not in [notice["event"] for notice in export(tmp_path / "state", "notices")]
