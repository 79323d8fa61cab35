"""Each kind of damage: the start names the remedy, and after it no fill is lost, doubled or invented."""

import os
import shutil
from decimal import Decimal
from itertools import count
from pathlib import Path

import pytest

from storage.runs import (
    CONFIG,
    PLUGINS,
    SYMBOLS,
    Run,
    balances,
    check_books,
    checkpoints,
    contents,
    halve,
    money,
    query,
    tapes,
)
from support import export, instrument
from tickpaper import events
from tickpaper.config.load import load_config
from tickpaper.errors import InputError, TickpaperError
from tickpaper.replay.verify import verify
from tickpaper.report.build import build_report
from tickpaper.storage.export import omissions
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.recovery import open_to_run, recover
from tickpaper.storage.repair.repair import repair
from tickpaper.units import MILLISECOND, SECOND

REMEDY = "run `tickpaper recover "


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def mend(state, settings=None):
    said = []
    assert repair(StateFolder(state), said.append, settings) == bool(said)
    return "\n".join(said)


def start(state):
    with open_to_run(StateFolder(state)) as journal:
        return recover(StateFolder(state), journal, lambda _: None)


def report(state):
    with Journal(state / "journal.sqlite") as journal:
        return build_report(journal)


def working_orders(engine):
    return {
        order.id: (order.purpose, order.side, order.qty, order.price)
        for runner in engine.runners.values()
        for trader in runner.traders.values()
        for order in trader.exchange.by_id.values()
    }


def remove(*paths):
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def expire_two_tapes(state):
    query(state, "REPLACE INTO facts VALUES ('expired_segment', ?)", int(tapes(state)[1].name[:14]))
    remove(*tapes(state)[:2], *checkpoints(state)[:2])


def wipe_a_page(state, table):
    """Its first leaf, which holds the table's first rows."""
    ((page,),) = query(state, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)
    with (state / "journal.sqlite").open("r+b") as file:
        head = os.pread(file.fileno(), 4096, (page - 1) * 4096)
        if head[0] == 5:  # an interior page, whose first cell starts with its first child's number
            cell = int.from_bytes(head[12:14])
            page = int.from_bytes(head[cell : cell + 4])
        os.pwrite(file.fileno(), bytes(4096), (page - 1) * 4096)


def take_journal_of(name):
    def damage(state):
        for file in (state.parent / name).glob("journal.sqlite*"):
            shutil.copy(file, state)

    return damage


JOURNAL_DAMAGE = {
    "journal deleted": lambda state: remove(state / "journal.sqlite"),
    "journal emptied": lambda state: (state / "journal.sqlite").write_bytes(b""),
    "journal halved": lambda state: halve(state / "journal.sqlite"),
    "journal overwritten": lambda state: (state / "journal.sqlite").write_bytes(b"junk" * 5000),
    "page of fills wiped": lambda state: wipe_a_page(state, "fills"),
    "account garbled": lambda state: query(state, "UPDATE accounts SET state = '{' WHERE strategy = 'coin'"),
    "table dropped": lambda state: query(state, "DROP TABLE orders"),
    "older journal": take_journal_of("earlier"),
    "another run's journal": take_journal_of("another"),
    "journal and checkpoints deleted": lambda state: remove(state / "journal.sqlite", state / "checkpoints"),
}
OTHER_DAMAGE = {
    "last tape deleted": lambda state: remove(tapes(state)[-1]),
    "last tape halved": lambda state: halve(tapes(state)[-1]),
    "another run's last tape": lambda state: shutil.copy(
        tapes(state.parent / "another")[-1], tapes(state)[-1]
    ),
    "all tape deleted": lambda state: remove(state / "tape"),
    "no checkpoint after retention": lambda state: (expire_two_tapes(state), remove(state / "checkpoints")),
    "only journal and models left": lambda state: remove(state / "tape", state / "checkpoints"),
    "only the journal left": lambda state: remove(state / "tape", state / "checkpoints", state / "models"),
    "plug-in deleted": lambda state: remove(state / "models"),
    "plug-in altered": lambda state: next(state.glob("models/*/*.py")).write_text("raise SystemExit"),
    "another run's checkpoint": lambda state: shutil.copy(
        checkpoints(state.parent / "another")[-1], state / "checkpoints" / f"{10**6:014d}.checkpoint"
    ),
    "last tape deleted and a page wiped": lambda state: (
        remove(tapes(state)[-1]),
        wipe_a_page(state, "equity"),
    ),
}
DAMAGE = JOURNAL_DAMAGE | OTHER_DAMAGE


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_start_names_recover_and_then_goes_on_with_every_fill_and_stop(state, damage):
    before, accounts, orders = money(state), balances(state), working_orders(start(state).engine)
    DAMAGE[damage](state)
    damaged = contents(state)
    with pytest.raises(InputError, match=REMEDY):
        start(state)
    assert contents(state) == damaged

    assert mend(state)
    mended = contents(state)
    changed = {path.name for path, content in damaged.items() if content not in mended.values()}
    assert changed <= (set() if damage in JOURNAL_DAMAGE else {"journal.sqlite"})
    assert (money(state), balances(state)) == (before, accounts)
    assert not mend(state) and contents(state) == mended

    assert working_orders(start(state).engine) == orders
    with Run(state) as run:
        run.trade(2).commit()
        assert not query(state, "SELECT 1 FROM fills WHERE strategy = 'guarded' AND side = 'sell'")
        run.now_ns += SECOND
        run.quote(SYMBOLS[0], 899)
        run.trade(1).stop()
    assert query(state, "SELECT symbol, position FROM fills WHERE purpose = 'stop'") == [(SYMBOLS[0], "0")]
    assert query(state, "SELECT DISTINCT cause FROM epochs") == [("started",)]
    check_books(state)
    proof = verify(StateFolder(state))
    assert proof.rows["fills"] and not mend(state)
    assert (proof.first_record == 0) == (damage in JOURNAL_DAMAGE or damage == "another run's checkpoint")


@pytest.mark.parametrize("damage", ["journal deleted", "journal emptied", "journal halved", "older journal"])
def test_readers_refuse_a_lost_journal_and_then_say_what_they_said_before(state, damage):
    before = report(state).strategies, export(state, "orders")
    DAMAGE[damage](state)
    for read in (report, lambda path: export(path, "fills"), lambda path: verify(StateFolder(path))):
        with pytest.raises(InputError, match=REMEDY):
            read(state)
    assert "so it is rebuilt" in mend(state)
    assert (report(state).strategies, export(state, "orders")) == before
    assert report(state).outages.counts["recovered"]


def test_verify_fails_on_a_lost_tape_until_recover_and_then_says_what_it_leaves_out(state):
    second, third = (int(path.name[:14]) for path in tapes(state)[1:3])
    remove(tapes(state)[1])
    with pytest.raises(TickpaperError, match=REMEDY):
        verify(StateFolder(state))
    assert f"Lost: the tape of records {second} to {third - 1}." in mend(state)
    proof = verify(StateFolder(state))
    assert proof.first_record == proof.lost_until == third
    remove(state / "tape")
    mend(state)
    with pytest.raises(TickpaperError, match=r"cannot be proved: .* lost"):
        verify(StateFolder(state))


def test_fills_that_only_the_tapes_end_still_has_are_booked(tmp_path):
    with Run(state := tmp_path / "state") as run:
        run.trade(2).commit(checkpoint=True).journal.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        run.trade(4).commit()
        copy = shutil.copytree(state, tmp_path / "copy", ignore=shutil.ignore_patterns("*-wal", "*-shm"))
    assert money(copy) != money(state) and "which the tape has given" in mend(copy)
    assert money(copy) == money(state) and not mend(copy)


def test_a_sound_folder_is_left_as_it_is_and_a_held_one_is_refused(state, tmp_path):
    before = contents(state)
    assert not mend(state) and contents(state) == before
    remove(tapes(state)[-1])
    with StateFolder(state).locked(), pytest.raises(TickpaperError, match="another tickpaper is using"):
        mend(state)
    with pytest.raises(InputError, match="not a state folder"):
        mend(tmp_path / "nowhere")
    assert not (tmp_path / "nowhere").exists()


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "damage", ["expired and deleted", *(slow(name) for name in ("older journal", "last tape halved"))]
)
def test_a_kill_at_any_step_leaves_what_the_next_recover_finishes(state, tmp_path, monkeypatch, damage):
    accounts = balances(state)
    if damage == "expired and deleted":  # which has checkpoints to replace as well
        expire_two_tapes(state)
    DAMAGE.get(damage, DAMAGE["journal deleted"])(state)
    mend(whole := shutil.copytree(state, tmp_path / "whole"))
    for step in count():
        steps, copy = count(), shutil.copytree(state, tmp_path / f"{step}")

        def deadly(move):
            def moved(*paths):
                if next(steps) == step:  # noqa: B023
                    raise Killed
                return move(*paths)

            return moved

        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "rmdir"):
                patch.setattr(Path, name, deadly(getattr(Path, name)))
            try:
                mend(copy)
                break
            except Killed:
                pass
        try:
            start(shutil.copytree(copy, tmp_path / f"{step}-started"))
            assert money(tmp_path / f"{step}-started") == money(whole) and not (copy / "rebuilt").exists()
        except InputError as error:
            assert REMEDY in str(error)
        mend(copy)
        assert (money(copy), balances(copy)) == (money(whole), accounts)
        assert not start(copy).restated and not mend(copy)
    assert step >= 2


def test_what_retention_and_a_lost_journal_took_is_carried_over_and_weighs_on_the_verdict(state):
    before, accounts, whole = money(state), balances(state), report(state)
    expire_two_tapes(state)
    remove(state / "journal.sqlite")
    assert "Lost: fills and ledger of coin, guarded, quoter, from the start" in mend(state)
    assert balances(state) == accounts
    check_books(state)
    real = query(state, "SELECT * FROM fills WHERE purpose != 'recovered'")
    assert 0 < len(real) < len(before["fills"]) and real == before["fills"][-len(real) :]
    for name, strategy in report(state).strategies.items():
        (caveat,) = (one for one in strategy.caveats if one.kind == "lost_history")
        assert strategy.net_pnl == whole.strategies[name].net_pnl
        untraced = strategy.breakdown.mark_to_mid - whole.strategies[name].breakdown.mark_to_mid
        assert untraced == pytest.approx(caveat.worse_usdt - caveat.better_usdt, abs=1e-6)
    assert verify(StateFolder(state)).rows["fills"] == len(real)


def test_an_ending_that_cannot_be_brought_back_is_told_of_everywhere(state):
    before = money(state)
    remove(state / "journal.sqlite", state / "checkpoints", *tapes(state)[1:-1])
    assert "Lost: every fill and result from " in mend(state)
    assert len(money(state)["fills"]) < len(before["fills"]) and not mend(state)
    for strategy in report(state).strategies.values():
        assert "lost_ending" in [caveat.kind for caveat in strategy.caveats]
    with Journal(state / "journal.sqlite") as journal:
        assert "were lost, and nothing stands in" in omissions(journal, "fills")[0]
    check_books(state)


def test_tape_after_an_older_journal_is_not_played_by_strategies_that_have_lost_their_state(state):
    real = money(state)["fills"]
    DAMAGE["older journal"](state)
    remove(state / "checkpoints", *tapes(state)[1:-1])
    kept = money(state)["fills"]
    said = mend(state)
    assert not mend(state)
    start(state)
    assert money(state)["fills"] == kept == real[: len(kept)] != real
    assert "Lost: every fill and result from " in said
    for strategy in report(state).strategies.values():
        assert "lost_ending" in [caveat.kind for caveat in strategy.caveats]
    with Run(state) as run:
        run.trade(4).stop()
    assert verify(StateFolder(state)).rows["fills"]
    check_books(state)


def test_rows_older_than_the_tape_are_saved_from_a_damaged_journal(state):
    before = money(state)
    expire_two_tapes(state)
    wipe_a_page(state, "order_updates")
    assert "Lost: fills" not in mend(state)
    assert money(state) == before and verify(StateFolder(state)).rows["fills"]


def test_a_hole_in_the_old_fills_loses_only_those(tmp_path):
    with Run(state := tmp_path / "state") as run:
        run.trade(150).rotate().trade(1).rotate().trade(3).rotate().trade(3).stop()
    before, accounts = money(state), balances(state)
    expire_two_tapes(state)
    wipe_a_page(state, "fills")
    assert "Lost: fills" in mend(state)
    real = query(state, "SELECT * FROM fills WHERE purpose != 'recovered'")
    assert real == before["fills"][-len(real) :] and 0 < len(before["fills"]) - len(real) < 60
    assert (money(state)["ledger"], balances(state)) == (before["ledger"], accounts)
    check_books(state)


@pytest.mark.parametrize("damage", ["journal deleted", "account garbled"])
def test_fills_that_the_tape_now_gives_and_the_run_never_had_are_not_booked(tmp_path, monkeypatch, damage):
    with Run(state := tmp_path / "state", f'{CONFIG}[strategies.moody]\nkind = "{PLUGINS}:Moody"') as run:
        run.trade(17).rotate().trade(10).stop()
    before, accounts = money(state), balances(state)
    DAMAGE[damage](state)
    monkeypatch.setenv("MOOD", "-1")
    said = mend(state)
    real = set(query(state, "SELECT * FROM fills WHERE purpose != 'recovered'"))
    is_lost = damage == "journal deleted"
    assert real == {fill for fill in before["fills"] if not (is_lost and fill[1] == "moody")}
    assert ("ledger of moody, from" in said and "gives other fills" in said) == is_lost
    assert balances(state) == accounts
    check_books(state)


def test_a_config_brings_back_the_files_that_a_rebuild_needs(state):
    before = money(state)
    remove(state / "journal.sqlite", state / "models")
    assert "recover with -c CONFIG" in mend(state) and money(state) != before
    remove(state / "journal.sqlite")
    state.with_suffix(".toml").write_text(CONFIG)
    mend(state, load_config(state.with_suffix(".toml")).settings)
    assert money(state) == before


def test_funding_paid_in_the_lost_tape_is_not_paid_again_and_none_after_it_is_missed(tmp_path):
    def announce(due_ms):
        ticker = {"markPrice": "1000", "fundingRate": "0.001", "nextFundingTime": str(due_ms)}
        run.frame(f"tickers.{SYMBOLS[0]}", ticker)

    with Run(state := tmp_path / "state") as run:
        first_ms = run.trade(2).now_ns // MILLISECOND + 3000
        announce(first_ms)
        run.rotate().trade(5)
        announce(second_ms := first_ms + 3_600_000)
        run.trade(1).commit()
    remove(tapes(state)[-1])
    mend(state)
    with Run(state) as run:
        run.now_ns += 4000 * SECOND
        (gap,) = run.trade(1).engine.feeds[SYMBOLS[0]].state.funding.missed
        due = [at for at in (first_ms, second_ms) if gap.after_ms < at <= gap.until_ms]
        history = tuple(events.Settlement(at, Decimal("0.001"), Decimal(1000)) for at in due)
        run.send(events.FundingHistory, SYMBOLS[0], gap.after_ms, gap.until_ms, history)
        run.stop()
    paid = query(state, "SELECT reference FROM ledger WHERE kind = 'funding' AND strategy = 'guarded'")
    assert ["history" in reference for (reference,) in paid] == [False, True]


def test_a_symbol_that_was_delisted_is_still_known_to_be_when_only_the_journal_is_left(state):
    with Run(state) as run:
        run.trade(1).send(events.Instruments, (instrument(SYMBOLS[1], trading=False),))
        run.stop()
    remove(state / "tape", state / "checkpoints")
    mend(state)
    assert [start(state).engine.instruments[symbol].trading for symbol in SYMBOLS] == [True, False]


def test_a_strategy_added_and_a_halt_begun_in_the_lost_tape_are_kept(tmp_path):
    late = f'{CONFIG}[strategies.late]\nkind = "{PLUGINS}:Guarded"\n'
    late += '[strategies.frail]\nkind = "hold"\nlimits = {max_drawdown_pct = 0.001}'
    with Run(state := tmp_path / "state") as run:
        run.trade(2).rotate().reload(late)
        run.trade(8).commit()
    orders = working_orders(start(state).engine)
    remove(tapes(state)[-1])
    mend(state)
    assert working_orders(start(state).engine) == orders and "late-3" in orders
    with Run(state, late) as run:
        assert run.trade(3).engine.runners["frail"].standing == "halted"
        assert len(run.engine.runners["late"].account.state.positions) == 2


@pytest.mark.parametrize(
    "damage", ["journal deleted", "journal halved", "all tape deleted", "only journal and models left"]
)
@pytest.mark.parametrize("name", [slow("v1"), "v1-exits", "v2", slow("v3")])
def test_folders_of_older_versions_recover(tmp_path, name, damage):
    sample = Path(__file__).parents[1] / "stored" / name
    engine = start(sound := shutil.copytree(sample, tmp_path / "sound")).engine
    state = shutil.copytree(sample, tmp_path / "state")
    untouched = contents(state)
    assert not mend(state) and contents(state) == untouched
    DAMAGE[damage](state)
    assert "Lost: fills" not in mend(state)
    recovered = start(state)
    assert (money(state), balances(state)) == (money(sound), balances(sound))
    assert not recovered.restated and working_orders(recovered.engine) == working_orders(engine)
    assert not mend(state)
    if damage in JOURNAL_DAMAGE:
        assert verify(StateFolder(state)).rows["fills"] == len(money(sound)["fills"])
