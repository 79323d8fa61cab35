import pytest

from support import replay, write_market
from tickpaper.engine.summary import summarise_accounts
from tickpaper.report.build import build_report
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.journal import Journal

MIXED = """
[broker]
taker_fee_bps = 0.1
maker_fee_bps = 0
[strategies.online]
kind = "online_softmax"
[strategies.maker]
kind = "imbalance"
execution = { style = "post_only" }
limits = { max_orders_per_minute = 20 }
[strategies.'<script>alert(1)</script> $x^$ "é"']
kind = "random"
every_s = 2
notional = 15000
broker = { taker_fee_bps = 5.5 }
[strategies.hold]
kind = "hold"
"""


@pytest.fixture(scope="session")
def mixed_run(tmp_path_factory):
    """Five minutes of two symbols with a planted edge, and two funding settlements."""
    folder = tmp_path_factory.mktemp("mixed")
    market = GeneratedMarket(["BTCUSDT", "ETHUSDT"], seed=3, edge_bps=1.5, funding_interval_s=120)
    tape, instruments = write_market(folder, market, 300)
    replay(tape, MIXED, folder / "state", instruments)
    return folder / "state"


@pytest.fixture(scope="session")
def mixed_report(mixed_run):
    with Journal(mixed_run / "journal.sqlite") as journal:
        return build_report(journal)


@pytest.fixture
def report_on(tmp_path):
    """Journals what a Bench has done so far, and reports on it."""

    def report(bench, source="replay", **options):
        if source == "replay":
            bench.engine.journal_mids()
        bench.table("fills")
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.sqlite"
        with Journal(path, writable=True) as journal:
            with journal.transaction():
                journal.append(bench.rows)
                journal.set_accounts(summarise_accounts(bench.engine))
                journal.set_facts(source=source, time_ns=bench.now_ns)
            return build_report(journal, **options)

    return report
