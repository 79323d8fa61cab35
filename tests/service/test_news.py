"""What is told and when, on a clock of the test's own."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from service.made_up import account, fill, look, status
from tickpaper.config.schema import Notify
from tickpaper.report.verdict import standard_errors
from tickpaper.rows import Notice
from tickpaper.service.kept import keep
from tickpaper.service.notify import outbox
from tickpaper.service.notify.bulletins import Bulletins
from tickpaper.service.notify.letters import Outcome
from tickpaper.service.notify.text import as_text
from tickpaper.service.verdicts import Sheet
from tickpaper.storage.journal import Journal
from tickpaper.units import DAY, HOUR, MINUTE, SECOND

DEFAULTS = Notify().events
START = 1000 * DAY


class Post:
    """A journal, and a URL whose sender ends at the stage that `fate` names."""

    key, line = "key", 1

    def __init__(self, folder):
        self.folder, self.journal = folder, Journal(folder / "journal", writable=True)
        self.now_s, self.fate, self.sent, self.tries = 1000.0, "delivered", [], []

    def restart(self, events=DEFAULTS):
        self.outbox = outbox.Outbox(self, self.folder, self.journal.path, events, self.now_ns())
        self.wait(1)

    def now_ns(self):
        return round(self.now_s * SECOND)

    def notice(self, event, strategy="a", detail="why", level="error"):
        self.journal.append([Notice(self.now_ns(), level, event, strategy, "", detail)])

    def wait(self, seconds, each_time=lambda: None, bulletins=()):
        until_s = self.now_s + seconds
        while self.now_s < until_s:
            each_time()
            self.now_s += max(self.outbox.tend(bulletins, "tickpaper"), 1)

    def send(self, message, receipt, lock):
        keep(Path(receipt.path), getattr(receipt, self.fate))
        self.tries.append(self.now_s)
        self.sent += [message] * (self.fate != "failed")
        return Outcome("JSON", "no" * (self.fate == "failed"))

    def text(self):
        return "\n".join(message.body for message in self.sent)


@pytest.fixture
def post(tmp_path, monkeypatch):
    made = Post(tmp_path)
    monkeypatch.setattr(outbox, "time", SimpleNamespace(time=lambda: made.now_s, time_ns=made.now_ns))
    with made.journal as journal:
        journal.db.execute("PRAGMA synchronous = OFF")
        yield made


def test_only_new_wanted_and_committed_news_is_told(post):
    post.notice("halted", "before")
    post.now_s += 1
    post.restart()
    post.journal.append([fill(post.now_ns(), "a")])
    post.notice("backlog")
    post.notice("disconnected", level="warning")
    with post.journal.transaction():
        post.notice("halted")
        post.notice("file_lost", "")
        post.notice("strategy_slow", level="warning")
        post.wait(10)
        assert not post.sent
    post.wait(10)
    assert [message.title for message in post.sent] == ["tickpaper: halt, 2 failures"]
    post.restart(["fill"])
    post.notice("halted")
    post.journal.append([fill(post.now_ns(), "b")])
    post.wait(10)
    assert [message.body[25:] for message in post.sent[1:]] == ["b fill: buy 1 BTCUSDT at 100"]


def test_a_storm_is_batched_and_limited_across_restarts_and_nothing_is_dropped(post):
    post.restart()
    for number in range(200):
        post.notice("halted", f"s{number}", "x" * 100)
    for _ in range(50):
        post.notice("gate_failed")
    for _ in range(30):
        post.wait(20)
        post.restart()
    assert re.findall(r"s(\d+) halted", post.text()) == [str(number) for number in range(200)]
    assert post.text().count("gate failed: why (and 49 more times)") == 1
    assert all(len(message.title + message.body) < 2000 for message in post.sent)
    assert len(post.tries) > 10
    assert all(sent <= 6 + (at_s - post.tries[0]) / 60 + 1e-6 for sent, at_s in enumerate(post.tries, 1))


def test_a_stream_of_fills_is_summed_and_does_not_hold_up_a_halt(post):
    post.restart([*DEFAULTS, "fill"])
    post.wait(300, lambda: post.journal.append([fill(post.now_ns(), "fast")] * 20))
    assert len(post.sent) <= 7
    post.notice("halted")
    post.wait(4)
    assert "a halted" in post.sent[-1].body
    told = sum(int(count.replace(",", "")) for count in re.findall(r"fast: ([\d,]+) fills", post.text()))
    assert told == post.journal.row_counts()["fills"]


def test_a_failed_message_is_tried_less_and_less_often_and_survives_a_restart(post):
    post.restart()
    post.fate = "failed"
    post.notice("halted")
    post.wait(1000)
    assert np.diff(post.tries).tolist() == [5, 10, 20, 40, 80, 160, 300, 300]
    post.fate = "delivered"
    post.restart()
    post.wait(100)
    assert post.text().count("a halted") == 1


def test_a_message_that_was_cut_off_is_owned_up_to_and_not_repeated(post):
    post.restart()
    post.fate = "leaving"
    post.notice("halted")
    post.wait(3)
    post.fate = "delivered"
    post.restart()
    post.wait(100)
    assert [message.title for message in post.sent] == ["tickpaper: halt", "tickpaper: a message may be lost"]


def test_its_place_is_found_again_in_a_rebuilt_journal(post):
    post.restart()
    for name in "abc":
        post.notice("halted", name)
        post.wait(5)
    post.journal.db.executescript("DELETE FROM notices WHERE rowid = 1; UPDATE notices SET rowid = rowid - 1")
    post.notice("halted", "d")
    post.wait(5)
    assert re.findall(r"(\w) halted", post.text()) == list("abcd")


def test_users_text_is_one_line_with_no_working_mention():
    text = as_text("@everyone\n<@1> <@&2> <!channel>\x1b[31m \u202ea @ b" + "x" * 500)
    assert not re.search(r"@[\w&]|<!|[\n\x1b\u202e]", text) and len(text) < 310
    assert text.replace("\u200b", "").startswith("@everyone <@1> <@&2> <!channel> [31m a @ bxx")


class Desk:
    """Bulletins, reviewed once a second."""

    def __init__(self, folder):
        self.path, self.now_ns = folder / "bulletins", START
        self.restart()

    def restart(self):
        self.bulletins = Bulletins(self.path, status(self.now_ns, accounts=[account("a", net_pnl=2)]))

    def run(self, seconds, alive=True, sheet=None, **given):
        for _ in range(seconds):
            self.now_ns += SECOND
            self.bulletins.review(status(self.now_ns, **given), alive, sheet or Sheet(), 1)
        return [bulletin.headline for bulletin in self.bulletins.latest]


def test_a_trouble_is_told_once_if_it_lasts_and_again_when_it_is_over(tmp_path):
    desk = Desk(tmp_path)
    assert desk.run(50, up=False) == desk.run(100) == []
    for _ in range(20):
        desk.run(25, up=False)
        desk.run(5)
    desk.restart()
    assert desk.run(100, up=False) == desk.run(50) == ["feed down"]
    assert desk.run(11) == ["feed down", "feed back"]
    desk.run(2, brakes=["disk_full"])
    desk.restart()
    desk.run(2)
    assert desk.run(46, alive=False, brakes=["disk_full"])[2:] == ["low disk", "engine stalled"]


def test_each_day_has_one_summary_which_reaches_a_url_once(tmp_path, post):
    post.restart()
    desk, accounts = Desk(tmp_path), [account("a", net_pnl=7), account("b", net_pnl=9, standing="halted")]
    assert desk.run(1) == []
    desk.now_ns += DAY
    desk.restart()
    desk.run(2, accounts=accounts, sheet=Sheet().after(look(desk.now_ns, "edge")))
    desk.restart()
    assert desk.run(2, accounts=accounts) == ["daily summary"]
    post.wait(100, bulletins=desk.bulletins.latest)
    assert post.text().splitlines()[1:] == [
        "b: +9.00 (+9.00), no verdict yet, halted",
        "a: +7.00 (+5.00), edge (unconfirmed)",
    ]


def test_a_verdict_is_told_only_once_it_has_held_and_a_flicker_is_not(tmp_path):
    desk, sheet, undecided = Desk(tmp_path), Sheet(), "too_little_data"

    def looks(verdicts, every_ns=10 * MINUTE):
        nonlocal sheet
        for verdict in verdicts:
            desk.now_ns += every_ns
            sheet = sheet.after(look(desk.now_ns, verdict, START - 10 * HOUR))
            desk.run(1, sheet=sheet, accounts=[account("a")])
        desk.restart()
        return [bulletin.text for bulletin in desk.bulletins.latest if bulletin.event == "verdict"]

    assert looks((["edge"] * 5 + [undecided]) * 10) == []  # a tenth of its life is over an hour
    (told,) = looks(["edge"] * 15)
    assert 'has been "edge"' in told and "3 trials" in told and "1 run in 40" in told
    assert len(looks([undecided] * 20)) == 1  # confirmed, but too soon after the last
    assert sheet.strategies["a"].confirmed == undecided
    assert 'was "edge"' in looks([undecided] * 20)[1]


def test_the_bar_for_an_edge_holds_when_every_bet_is_looked_at():
    bets = np.arange(1, 2001)
    scores = np.random.default_rng(0).standard_normal((2000, len(bets))).cumsum(1) / np.sqrt(bets)
    bars = np.array([standard_errors(count, 1) for count in bets])
    assert (scores > bars).any(1).mean() < 1 / 40 < 0.2 < (scores > 1.96).any(1).mean()
