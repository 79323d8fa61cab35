import csv
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from pytest import approx

from browser import browser  # noqa: F401
from offline_pages import assert_fits_screens_and_paper, open_offline
from support import export, replay, tickpaper
from tickpaper.errors import InputError
from tickpaper.report.build import build_report
from tickpaper.storage.journal import Journal
from tickpaper.sweep.folder import Basis, SweepFolder

GRID = ("broker.latency_ms=0,1000", "feed.stale_after_s=5,10", "mood=fine,raise")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def start(*arguments, **options):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, **options)


def comparable(ranking):
    """Which variants shared a run depends on how many workers there were."""
    return ranking | {"variants": [variant | {"runs": None} for variant in ranking["variants"]]}


@pytest.fixture(scope="module")
def swept(project):
    output = project.folder / "grid"
    return output, *project.sweep(output, *GRID, options=["--jobs", "1"])


@pytest.fixture
def waiting(project):
    """Variants whose mood is `wait` stand still until this file goes."""
    flag = project.folder / "wait"
    flag.touch()
    yield flag
    for file in [flag, *project.folder.glob("*.waiting")]:
        file.unlink(missing_ok=True)


def waiting_process(project):
    return int(wait_for(lambda: next(project.folder.glob("*.waiting"), None)).stem)


def test_variants_are_ranked_and_a_failure_loses_only_itself(swept):
    _, ranking, warnings = swept
    assert [variant["values"]["broker.latency_ms"] for variant in ranking["variants"]] == [0, 0, 1000, 1000]
    assert [failure["values"]["mood"] for failure in ranking["failures"]] == ["raise"] * 4
    assert "mood=raise failed: ValueError: no luck" in warnings
    assert sum(pick["pnl"] for pick in ranking["walk_forward"]) == approx(ranking["variants"][0]["net_pnl"])


def test_a_variant_gets_what_a_replay_of_it_alone_gets(project, swept):
    output, ranking, _ = swept
    variant = ranking["variants"][-1]
    config = "[strategies.x]\nkind = 'imbalance'\nbroker = { latency_ms = 1000, taker_fee_bps = 0.1 }"
    replay(project.tape, config, project.folder / "alone", project.instruments)

    def fills(state, name):
        rows = [row for row in export(state, "fills") if row["strategy"] == name]
        return [[row[column] for column in ("time_ns", "side", "price", "qty", "fee")] for row in rows]

    assert fills(output / variant["runs"][0], variant["name"]) == fills(project.folder / "alone", "x") != []
    with Journal(output / variant["runs"][0] / "journal.sqlite") as journal:
        report = build_report(journal, [variant["name"]])
    whole = report.strategies[variant["name"]]
    assert variant["first_span_pnl"] + variant["net_pnl"] == approx(
        whole.net_pnl - whole.breakdown.mark_to_mid
    )
    assert ranking["start_ns"] == approx(report.start_ns + 40e9, abs=1e8)
    assert report.trials == ranking["trials"] == 8


def test_names_stay_text_in_the_csv(swept):
    output, ranking, _ = swept
    with (output / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["strategy"] for row in rows} == {"'=1+1 <b>"}
    assert [float(row["net_pnl"]) for row in rows] == [variant["net_pnl"] for variant in ranking["variants"]]


def test_the_page_leads_with_the_settings_and_on_to_each_report(swept, browser, tmp_path):  # noqa: F811
    output, ranking, _ = swept
    page, troubles = open_offline(browser, output / "results.html")
    lead = " ".join(page.inner_text("section").split())
    assert lead.startswith("Ranked first: =1+1 <b> edge broker.latency_ms 0 feed.stale_after_s")
    assert "It ties with 1 other, whose results are the same: feed.stale_after_s=" in lead
    text = page.inner_text("main")
    assert "It makes no difference" in text and text.count("no luck") == 1
    assert "4 variants of =1+1 <b> mood=raise failed" in text
    assert_fits_screens_and_paper(page, tmp_path)

    page.get_by_role("link", name="report", exact=True).last.click()
    assert "=1+1 <b> with broker.latency_ms=1000" in page.inner_text("h2")
    assert f"best of {ranking['trials']} tried" in page.inner_text("main")
    page.get_by_role("link", name="this sweep").click()
    assert page.url == (output / "results.html").as_uri() and not troubles


def test_a_folder_is_kept_for_its_own_sweep(swept, project):
    folder, other = SweepFolder(swept[0]), Basis(["another"], None, None, 3, None)
    with pytest.raises(InputError, match="differs in its inputs"), folder.opened(other, [], print):
        pass
    with (
        pytest.raises(InputError, match="not a sweep's folder"),
        SweepFolder(project.folder).opened(other, [], print),
    ):
        pass


def test_a_variant_that_kills_its_process_loses_only_itself(project, tmp_path):
    ranking, _ = project.sweep(tmp_path / "out", "mood=fine,die,calm", options=["--jobs", "2"])
    assert [variant["values"]["mood"] for variant in ranking["variants"]] == ["fine", "calm"]
    assert [failure["error"] for failure in ranking["failures"]] == ["its worker process died"]


@pytest.mark.parametrize("stop", [pytest.param(signal.SIGINT, marks=pytest.mark.slow), signal.SIGKILL])
def test_an_interrupted_sweep_resumes(project, waiting, tmp_path, stop):
    output = tmp_path / "out"
    with start("tickpaper", *project.arguments(output, "mood=fine,wait"), "--jobs", "2") as sweep:
        worker = psutil.Process(waiting_process(project))
        finished = wait_for(lambda: next(output.glob("pieces/*.json"), None))
        saved_ns = finished.stat().st_mtime_ns
        sweep.send_signal(stop)
        sweep.communicate(timeout=60)  # its workers share this pipe, so they are gone too
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    waiting.unlink()

    ranking, messages = project.sweep(output, "mood=fine,wait")
    assert "Resuming: 1 of 2" in messages and finished.stat().st_mtime_ns == saved_ns
    first, second = ranking["variants"]
    assert first["curve"] == second["curve"] and first["net_pnl"]


@pytest.mark.slow
def test_dask_equals_local_even_when_a_worker_is_killed(project, waiting, tmp_path):
    distributed = pytest.importorskip("distributed")
    vary = ("threshold=0.6,0.7,0.8", "mood=fine,wait")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=0, **local) as cluster, distributed.Client(cluster) as client:
        address = cluster.scheduler_address
        options = ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        options += ["--dashboard-address=127.0.0.1:0"]
        processes = [start("dask", "worker", address, *options) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            arguments = project.arguments(tmp_path / "dask", *vary)
            processes.append(sweep := start("tickpaper", *arguments, "--json", "--scheduler", address))
            victim = waiting_process(project)
            assert victim in [worker.pid for worker in processes[:2]]
            os.kill(victim, signal.SIGKILL)
            waiting.unlink()
            on_dask = json.loads(sweep.communicate(timeout=120)[0])
        finally:
            for process in processes:
                process.kill()
                process.communicate()
    assert len(on_dask["variants"]) == 6
    assert comparable(on_dask) == comparable(
        project.sweep(tmp_path / "local", *vary, options=["--jobs=1"])[0]
    )


def test_a_damaged_tape_stops_the_sweep_and_names_the_line(project, tmp_path):
    lines = project.tape.read_bytes().splitlines(keepends=True)
    (tmp_path / "bad.tape").write_bytes(b"".join([*lines[:2000], b"nonsense\n", *lines[2000:]]))
    arguments = project.arguments(tmp_path / "out", "threshold=0.6,0.7")
    result = tickpaper("sweep", tmp_path / "bad.tape", *arguments[2:], check=False)
    assert result.returncode == 2 and "bad.tape, line 2001" in result.stderr
