"""monitoring/ and docs/monitoring.md, against a real Prometheus and real daemons."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from string import Template
from urllib.parse import urlencode

import pytest
import yaml

from service.endpoint import Endpoint
from service.rig import HOLD, LEARNER, Rig, fetch, free_port, plugin, until

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((MONITORING / "grafana" / "dashboards" / "tickpaper.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="needs prometheus and promtool"
)


def promtool(*arguments, **options):
    result = subprocess.run(
        ["promtool", *arguments], cwd=MONITORING, capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A daemon with what the demo lacks at first: a gate, refusals, retraining, a scored learner, a URL."""
    with Rig(tmp_path_factory.mktemp("busy")) as rig:
        strategies = {"learner": LEARNER, "gated": {**HOLD, "gates": ["half"]}}
        retrain = {"trainer": "gbm", "every_days": 1, "window_days": 1}
        strategies["trees"] = {"kind": "onnx", "inputs": ["imbalance"], "retrain": retrain}
        (rig.folder / "urls").write_text(f"json://127.0.0.1:{rig.enter_context(Endpoint()).port}/")
        rig.serve(speed=5).configure(notify={"urls_file": "urls", "events": []})
        rig.configure(strategies, gates={"half": plugin("Half")}).start()
        rig.until(lambda: rig.metric("tickpaper_model_edge_bps") and rig.metric("tickpaper_model_log_loss"))
        yield rig


@pytest.fixture
def demo(tmp_path):
    with Rig(tmp_path) as rig:
        rig.start_demo()
        yield rig


@pytest.fixture
def prometheus(tmp_path, demo, busy):
    """On the shipped config, with only its targets and pace changed. Gives a function that asks its API."""
    folder = shutil.copytree(MONITORING, tmp_path / "monitoring")
    config, address = folder / "prometheus.yml", f"127.0.0.1:{free_port()}"
    config.write_text(config.read_text().replace("15s", "300ms"))
    (folder / "targets.yml").write_text(json.dumps([{"targets": [instance(demo), instance(busy)]}]))
    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
    ]

    def ready():
        assert server.poll() is None
        try:
            return fetch(f"http://{address}/-/ready")[0] == 200
        except OSError:
            return False

    def ask(path, **query):
        status, body = fetch(f"http://{address}/api/v1/{path}?{urlencode(query)}")
        assert status == 200, body
        return json.loads(body)["data"]

    with subprocess.Popen(["prometheus", *flags]) as server:
        try:
            until(ready)
            yield ask
        finally:
            server.kill()


def instance(rig):
    return rig.url.split("/")[2]


@needs_prometheus
def test_the_config_and_the_rules_pass_promtool():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts_test.yml")


def test_every_alert_has_a_unit_test_and_is_documented():
    for rule in RULES:
        assert f"alertname: {rule['alert']}\n" in (MONITORING / "alerts_test.yml").read_text()
        assert f"`{rule['alert']}`" in (ROOT / "docs" / "monitoring.md").read_text()


@needs_prometheus
def test_promtool_finds_the_metrics_clean(busy, demo):
    for rig in (busy, demo):
        promtool("check", "metrics", input=fetch(f"{rig.url}metrics")[1])


def test_the_docs_list_exactly_the_metrics_there_are(busy):
    served = set(re.findall(r"^# TYPE (tickpaper_\w+)", fetch(f"{busy.url}metrics")[1], re.MULTILINE))
    assert set(re.findall(r"`(tickpaper_\w+)`", (ROOT / "docs" / "monitoring.md").read_text())) == served


@needs_prometheus
def test_prometheus_scrapes_the_demo_and_every_query_names_metrics_that_exist(prometheus, demo, busy):
    def result(query):
        return prometheus("query", query=query)["result"]

    until(lambda: result(f'rate(tickpaper_feed_messages_total{{instance="{instance(demo)}"}}[1m]) > 0'))
    until(lambda: result(f'rate(tickpaper_feed_messages_total{{instance="{instance(busy)}"}}[1m]) > 0'))
    assert [series["metric"]["instance"] for series in result("tickpaper_simulated == 1")] == [instance(demo)]

    variables = [variable["query"] for variable in DASHBOARD["templating"]["list"]]
    queries = " ".join([*PANEL_QUERIES, *variables, *(rule["expr"] for rule in RULES)])
    assert set(re.findall(r"\b(?:tickpaper|process)_\w+", queries)) <= set(
        prometheus("label/__name__/values")
    )
    chosen = {"instance": instance(busy), "strategy": ".*", "symbol": ".*", "__rate_interval": "1m"}
    for query in PANEL_QUERIES:
        assert result(Template(query).substitute(chosen)), query
    until(
        lambda: [rule["health"] for rule in prometheus("rules")["groups"][0]["rules"]] == ["ok"] * len(RULES)
    )
