"""The product as a user installs it: outside the checkout, with no extras."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_a_plain_install_without_torch(tmp_path, source):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "venv", with_pip=True)
    tools = tmp_path / "venv/bin"
    run(tools / "pip", "install", "-c", ROOT / "constraints.txt", package)
    assert "torch" not in run(tools / "pip", "freeze").stdout

    demo = run(tools / "tickpaper", "demo", "--seconds", "20", "--state-dir", "demo")
    logged = [json.loads(line) for line in demo.stderr.splitlines()]
    assert {"signal", "fill", "equity"} <= {line["event"] for line in logged}
    assert {line["market"] for line in logged} == {"simulated"}
    assert "SIMULATED" in demo.stdout
    for arguments in (
        "report demo -o demo.html",
        "verify demo",
        "init",
        "replay demo --state-dir trial",
        "features demo -o demo.parquet --normalised",
        "evaluate onnx demo",
        "conform online_softmax",
    ):
        run(tools / "tickpaper", *arguments.split())
