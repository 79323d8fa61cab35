"""Notifications from real processes, through Apprise, to servers on loopback."""

import sys

import psutil
import pytest
import zstandard

from service import sabotage
from service.endpoint import TOKEN, Endpoint
from service.rig import HOLD, fetch, plugin
from tickpaper.config.load import build_config, load_notify
from tickpaper.errors import InputError
from tickpaper.service.kept import read_kept
from tickpaper.service.notify import courier
from tickpaper.service.notify.letters import Bookmark, Cursor, Message, Receipt

pytest.importorskip("apprise")

NAME = "@everyone <b>*x*</b>"


def files_with_the_token(folder):
    def content(path):
        raw = path.read_bytes()
        if path.suffix == ".zst":
            return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress(raw)
        return raw + str(path).encode()

    return [path.name for path in folder.rglob("*") if path.is_file() and TOKEN.encode() in content(path)]


def test_news_arrives_once_despite_a_kill_and_a_hanging_endpoint_and_the_urls_stay_secret(rig):
    good, hanging = rig.enter_context(Endpoint()), rig.enter_context(Endpoint(hangs=True))
    (rig.folder / "urls").write_text(f"# ours\n{hanging.url}\n\n{good.url}\n{good.url}\n")
    rig.configure(
        {NAME: {**HOLD, "symbols": ["BTCUSDT"], "limits": {"max_drawdown_pct": 0.001}}},
        notify={"urls_file": "urls"},
        log={"level": "debug"},
    )
    rig.start(sabotage=sabotage.hurry_notifications)
    rig.until(lambda: hanging.received and rig.log("notified", line=4))
    (halt,) = rig.rows("notices", event="halted")
    assert good.received == hanging.received
    assert good.received[0]["title"] == "tickpaper: halt"
    assert good.text().endswith(f"@\u200beveryone <b>*x*</b> halted: {halt['detail']}")
    (sender,) = [
        each for each in psutil.Process(rig.daemon.process.pid).children() if "notify" in each.cmdline()[-1]
    ]
    assert TOKEN not in f"{sender.cmdline()} {sender.environ()}"

    rig.kill()
    rig.configure(rig.tables["strategies"] | {"bad": plugin("Raises", symbols=["BTCUSDT"])})
    rig.start(trading=False, sabotage=sabotage.hurry_notifications).await_log("notified", line=4)
    assert len(hanging.received) == 1
    hanging.answering.set()  # the first daemon's message is taken only now
    rig.await_log("notified", line=2)
    for endpoint in (good, hanging):
        assert [message["title"] for message in endpoint.received] == [
            "tickpaper: halt",
            "tickpaper: failure",
        ]
        assert "bad BTCUSDT strategy failed" in endpoint.text()

    good.status = 500
    hanging.answering.clear()
    del rig.tables["strategies"]["bad"]  # or the reload would let it fail again
    rig.configure(storage={"min_free_mb": 1e12}).tell("reload")
    assert rig.await_log("notify_failed", line=4)["reason"] == "it answered with HTTP 500"
    rig.until(lambda: rig.metric("tickpaper_notify_failing", line="4"))
    shown = [fetch(rig.url + path)[1] for path in ("status.json", "metrics")]
    assert "HTTP 500" in shown[0] and TOKEN not in "".join(shown)
    rig.until(lambda: len(hanging.received) == 3)
    assert hanging.received[2]["title"] == "tickpaper: low disk"
    senders = psutil.Process(rig.daemon.process.pid).children()
    rig.stop()
    assert any(each.is_running() for each in senders)  # so the stop did not wait for the one that hangs
    assert files_with_the_token(rig.folder) == ["urls"]


def test_the_command_tries_each_url_and_names_a_failure_by_its_line(bare_rig):
    rig = bare_rig
    good, bad = rig.enter_context(Endpoint()), rig.enter_context(Endpoint(401))
    rig.config.write_text('[notify]\nurls_file = "urls"\n')
    (rig.folder / "urls").write_text(f"\ufeff{bad.url}\r\n{good.url}\r\n")
    said = rig.tell("notify", status=1).stdout
    assert said == "Line 1 (JSON): it answered with HTTP 401\nLine 2 (JSON): sent\n"
    assert "test message" in good.text()
    assert files_with_the_token(rig.folder) == ["urls"]


def test_markup_is_escaped_where_it_would_be_drawn():
    with Endpoint() as endpoint:
        recipient = courier.Recipient(f"mmost://127.0.0.1:{endpoint.port}/{TOKEN}", 1)
        assert not recipient.send(Message("t", "*a* [b](c) `d` <e>")).problem
    assert endpoint.received[0]["text"].endswith(r"\*a\* \[b\](c) \`d\` \<e\>")


def test_the_sender_marks_a_message_as_leaving_and_takes_that_back_if_it_gets_no_answer(tmp_path):
    marks, path = [Bookmark(Cursor(n, n), None, 0) for n in range(3)], tmp_path / "bookmark"
    with Endpoint(hangs=True) as endpoint:
        seen = []
        endpoint.verify_request = lambda *_: seen.append(read_kept(path, Bookmark)) or True
        recipient = courier.Recipient(f"{endpoint.url}?rto=0.3", 1)
        outcome = recipient.send(Message("t", "b"), Receipt(str(path), *marks))
    assert outcome.problem == "it could not be reached, or did not answer"
    assert seen == [marks[0]] and read_kept(path, Bookmark) == marks[2]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "cannot read .*urls: No such file"),
        (b"# none\n", "has 0 URLs"),
        (b"\xff" + TOKEN.encode(), "not UTF-8"),
        (TOKEN.encode() * 10_000, "larger than the limit"),
        (b"\nnonesuch://127.0.0.1/" + TOKEN.encode(), "line 2 of .*urls: Apprise does not accept"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_without_being_quoted(tmp_path, content, problem):
    config = tmp_path / "config.toml"
    config.write_text('[notify]\nurls_file = "urls"\n')
    if content:
        (tmp_path / "urls").write_bytes(content)
    with pytest.raises(InputError, match=problem) as refusal:
        courier.read_recipients(load_notify(config), config)
    assert TOKEN not in str(refusal.value)


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"urls_file": f"json://127.0.0.1/{TOKEN}"}, "put it in a file"),
        ({"urls_file": [f"json://127.0.0.1/{TOKEN}"]}, "put it in a file"),
        ({"urls_file": "urls", "events": ["fills"]}, "did you mean fill?"),
        ({"events": ["fill"]}, "urls_file is missing"),
    ],
)
def test_a_bad_table_is_refused_without_being_quoted(tmp_path, table, problem):
    with pytest.raises(InputError, match=problem) as refusal:
        build_config({"notify": table}, tmp_path / "config.toml")
    assert TOKEN not in str(refusal.value)


def test_without_apprise_only_what_would_send_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    config = build_config({"notify": {"urls_file": "urls"}}, tmp_path / "config.toml")
    with pytest.raises(InputError, match=r"pip install '\.\[notify\]'"):
        courier.read_recipients(config.notify, config.path)
