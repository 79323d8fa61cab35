from pathlib import Path

import pytest

from support import tickpaper
from tickpaper.config.load import load_config
from tickpaper.errors import InputError

ROOT = Path(__file__).parents[2]
COIN = '[strategies.coin]\nkind = "random"\n'


def load(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    return load_config(tmp_path / "config.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stat_dir = 'x'", "unknown key stat_dir; did you mean state_dir?"),
        ("[fead]", "unknown key fead; did you mean feed?"),
        ("[feed]\nsymbol = ['BTCUSDT']", "unknown key feed.symbol; did you mean symbols?"),
        ("[broker]\nlatency = 5", "unknown key broker.latency; did you mean latency_ms?"),
        (COIN + "evry_s = 2", "unknown key strategies.coin.evry_s; did you mean every_s?"),
        (
            COIN + "limits.max_spred_bps = 2",
            "strategies.coin.limits.max_spred_bps; did you mean max_spread_bps?",
        ),
        ("[strategies.a]\nknd = 'hold'", "unknown key strategies.a.knd; did you mean kind?"),
        ("[strategies.a]\nbalance = 5", "strategies.a.kind is missing"),
        ("[strategies.a]\nkind = 'randon'", "strategies.a.kind: unknown kind 'randon'; did you mean random?"),
        ("[strategies]\nkind = 'hold'", "strategies.kind must be a table"),
        ("[feed]\ndepth = 500", "feed.depth cannot be 500; choose from 1, 50, 200, 1000"),
        ("[feed]\ndepth = true", "feed.depth cannot be True"),
        ("[feed]\nsymbols = 'BTCUSDT'", "feed.symbols cannot be 'BTCUSDT': expected a list"),
        ("[feed]\nsymbols = []", "feed.symbols cannot be []"),
        ("[feed]\nsymbols = ['BTCUSD']", "'BTCUSD' is not a USDT perpetual"),
        ("[feed]\nsymbols = ['BTCPERP']", "'BTCPERP' is not a USDT perpetual"),
        ("[feed]\nsymbols = ['btc/usdt']", "did you mean BTCUSDT?"),
        ("[feed]\nsymbols = ['BTCUSDT', 'BTCUSDT']", "lists BTCUSDT more than once"),
        ("[feed]\nws_url = 'https://example.com'", "feed.ws_url must be an address that starts with ws://"),
        ("[feed]\nws_url = 'ws://127.0.0.1/v5/public/spot'", "must be the `linear` stream"),
        ("[metrics]\nlisten = '9464'", "metrics.listen cannot be '9464'"),
        ("[broker]\nlatency_ms = -1", "broker.latency_ms cannot be -1: expected a number >= 0"),
        ("[broker]\nlatency_ms = '250'", "broker.latency_ms cannot be '250': expected a number"),
        ("[broker]\nqueue_model = 'pesimistic'", "did you mean pessimistic?"),
        ("[broker.symbols.BTCUSDT]\nfee = 1", "unknown key broker.symbols.BTCUSDT.fee"),
        (COIN + "balance = 0", "strategies.coin.balance cannot be 0"),
        (COIN + "notional = nan", "strategies.coin.notional cannot be nan"),
        (COIN + "notional = inf", "strategies.coin.notional cannot be inf"),
        (COIN + "gates = ['calm']", "strategies.coin.gates: there is no [gates.calm]"),
        (COIN + "execution.timeout_s = 5", 'timeout_s needs style = "post_only"'),
        (COIN + "symbols = ['SOLUSDT']\n[feed]\nsymbols = ['BTCUSDT']", "SOLUSDT is not in feed.symbols"),
        (
            "[strategies.a]\nkind = 'online_softmax'\nhorizon_s = 1\nlookahead_ticks = 9",
            "strategies.a: set horizon_s or",
        ),
        ("[feed\n", "line 1"),
    ],
)
def test_a_bad_config_is_refused_with_the_key_and_the_mend(tmp_path, text, message):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, text)
    assert message in str(refusal.value)
    assert "config.toml" in str(refusal.value)


def test_a_strategy_inherits_the_shared_limits_and_broker_and_can_override_them(tmp_path):
    text = "[limits]\nmax_spread_bps = 7\nmax_drawdown_pct = 9\n[broker]\nlatency_ms = 3\njitter_ms = 4\n"
    coin = load(
        tmp_path, text + COIN + "limits.max_drawdown_pct = 1\nbroker.jitter_ms = 0"
    ).settings.strategies["coin"]
    assert (coin.limits.max_spread_bps, coin.limits.max_drawdown_pct) == (7, 1)
    assert (coin.broker.latency_ms, coin.broker.jitter_ms) == (3, 0)


def test_paths_are_relative_to_the_file_and_windows_text_is_read(tmp_path):
    assert load(tmp_path, "\ufeffstate_dir = 'runs/a'\r\n").state_dir == tmp_path / "runs/a"


def test_init_writes_the_shipped_config_once_and_check_accepts_it(tmp_path):
    tickpaper("init", cwd=tmp_path)
    assert (tmp_path / "config.toml").read_text() == (ROOT / "config.toml").read_text()
    assert "is valid" in tickpaper("check", cwd=tmp_path).stdout
    (tmp_path / "config.toml").write_text("mine = 1")
    for command in ("init", "check"):
        result = tickpaper(command, cwd=tmp_path, check=False)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert (tmp_path / "config.toml").read_text() == "mine = 1"
