"""The Dockerfile and the compose file, as far as they can be tried without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from service.rig import Rig, fetch

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def test_compose_publishes_on_loopback_only_and_mounts_what_exists():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        assert all((ROOT / mount.split(":")[0]).exists() for mount in service["volumes"] if mount[0] == ".")


def test_the_containers_config_is_valid_and_fits_the_image(tmp_path):
    path = ROOT / "docker" / "config.toml"
    with Rig(tmp_path) as rig:
        rig.run("check", "-c", path)
    config = tomllib.loads(path.read_text())
    assert f"VOLUME {config['state_dir']}\n" in DOCKERFILE
    assert f"state:{config['state_dir']}" in SERVICES["tickpaper"]["volumes"]
    assert f"EXPOSE {config['metrics']['listen'].split(':')[1]}\n" in DOCKERFILE


def test_the_health_check_passes_only_while_the_daemon_runs(tmp_path):
    with Rig(tmp_path) as rig:
        port = rig.serve().start().url.rstrip("/").rpartition(":")[2]
        _, *arguments = json.loads(re.search(r"HEALTHCHECK .* CMD (.*)", DOCKERFILE)[1].replace("9464", port))
        assert subprocess.run([sys.executable, *arguments]).returncode == 0
        rig.stop()
        assert subprocess.run([sys.executable, *arguments], capture_output=True).returncode == 1


def run_build_stage(source, root):
    """Its COPY and RUN lines, with the image's folders under `root`."""
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment.pop("PYTHONPATH", None)
    for instruction, rest in re.findall(r"^(COPY|RUN) (.*)", DOCKERFILE.split("FROM ")[1], re.MULTILINE):
        if instruction == "RUN":
            line = re.sub("/opt/|/var/", rf"{root}\g<0>", rest)
            subprocess.run(line, shell=True, cwd=source, env=environment, check=True)
        for name in rest.split()[:-1] if instruction == "COPY" else ():
            assert name in allowed
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, source)


@pytest.mark.slow
def test_the_install_steps_work_in_a_clean_folder_and_leave_nothing_to_compile(tmp_path):
    """Downloads the dependencies from the package index."""
    source, cache = tmp_path / "source", tmp_path / "var" / "cache" / "tickpaper"
    source.mkdir()
    run_build_stage(source, tmp_path)
    shutil.rmtree(source)
    compiled = {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")}
    assert compiled

    with Rig(tmp_path) as rig:
        rig.serve().configure(tomllib.loads((ROOT / "docker" / "config.toml").read_text())["strategies"])
        command = [tmp_path / "opt" / "tickpaper" / "bin" / "tickpaper", "run", "-c", rig.config]
        environment = {"NUMBA_CACHE_DIR": str(cache)}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as daemon:
            try:
                log = map(json.loads, daemon.stderr)
                url = next(entry["status_page"] for entry in log if entry["event"] == "started")
                next(entry for entry in log if entry["event"] == "fill")
                assert [fetch(url + path)[0] for path in ("", "page.js", "healthz")] == [200] * 3
            finally:
                daemon.terminate()
                daemon.communicate()
    assert daemon.returncode == 0
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")} == compiled
