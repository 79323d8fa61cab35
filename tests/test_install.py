"""The product as a user installs it: outside the checkout, and without torch."""

import json
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from own_models import OFFLINE
from retraining.markets import write_candles

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
FOR_TORCH = ("torch", "onnxscript")  # gigabytes
# The demo meets no bad input and no proxy, and libraries change most in how they fail.
BEYOND_THE_DEMO = ("data/test_candles.py", "data/test_readers.py", "config", "service/test_proxy.py")


class Install:
    def __init__(self, folder):
        self.folder, self.tools = folder, folder / "venv/bin"

    def run(self, *command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr
        return done

    def tickpaper(self, arguments):
        return self.run(self.tools / "tickpaper", *arguments.split())

    def check_demo(self):
        demo = self.tickpaper("demo --seconds 20 --state-dir demo")
        logged = [json.loads(line) for line in demo.stderr.splitlines()]
        assert {"compiling", "signal", "fill", "equity"} <= {line["event"] for line in logged}
        assert {line["market"] for line in logged} == {"simulated"}
        assert not [line for line in logged if line["level"] == "error"]
        assert "SIMULATED" in demo.stdout
        for arguments in (
            "report demo -o demo.html",
            "verify demo",
            "init",
            "replay demo --state-dir trial -c demo/config.toml",
            "features demo -o demo.parquet --normalised",
            "evaluate onnx demo",
            "conform online_softmax",
        ):
            self.tickpaper(arguments)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_a_plain_install_without_torch(tmp_path, source):
    install, package = Install(tmp_path), f"git+{ROOT.as_uri()}"
    if source == "wheel":
        install.run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "venv", with_pip=True)
    install.run(install.tools / "pip", "install", "-c", ROOT / "constraints.txt", package)
    assert "torch" not in install.run(install.tools / "pip", "freeze").stdout
    install.check_demo()


def test_the_lowest_declared_versions_work(tmp_path):
    install, project = Install(tmp_path), tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = project["dependencies"] + extras["notify"] + extras["cluster"]
    declared += [each for each in extras["train"] if not each.startswith(FOR_TORCH)]
    venv.create(tmp_path / "venv")
    uv, target = (sys.executable, "-m", "uv", "pip"), ("--python", install.tools / "python")
    install.run(*uv, "install", *target, "--resolution", "lowest-direct", *declared, ROOT)

    listed = json.loads(install.run(*uv, "list", *target, "--format", "json").stdout)
    installed = {each["name"]: Version(each["version"]) for each in listed}
    for each in map(Requirement, declared):
        # One that another package rules out could not be tried, so it must not be declared.
        (lowest,) = (Version(bound.version) for bound in each.specifier if bound.operator == ">=")
        found = installed[each.name]
        assert (found.major, found.minor) == (lowest.major, lowest.minor), each

    install.check_demo()
    write_candles(tmp_path, [0.4] * 1000)
    (tmp_path / "bars.toml").write_text(OFFLINE + "[strategies.m]\nkind = 'dual_attention'")
    for arguments in (
        "train gbm SOLUSDT.csv -o trees.onnx",
        "sweep SOLUSDT.csv -c bars.toml --instruments contracts.json -o swept --vary notional=500,900",
        "--help",
    ):
        install.tickpaper(arguments)
    install.run(install.tools / "python", "-c", "import apprise, distributed")
    install.run(*uv, "install", *target, "pytest", "pytest-asyncio")
    install.run(install.tools / "pytest", *(ROOT / "tests" / name for name in BEYOND_THE_DEMO))
