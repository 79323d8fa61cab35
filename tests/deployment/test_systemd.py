"""The units, as far as they can be tried without systemd running."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from service.rig import Rig

UNITS = Path(__file__).parents[2] / "systemd"
NAMES = ["tickpaper.service", "tickpaper@.service"]

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")


def analyse(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def settings(name):
    return dict(re.findall(r"^(\w+)=(.*)$", (UNITS / name).read_text(), re.MULTILINE))


@pytest.fixture(params=NAMES)
def unit(request, tmp_path):
    """With the program where it is on this machine, since `verify` looks for it."""
    path = tmp_path / request.param.replace("@", "@second")
    program = str(Path(sys.executable).parent)
    path.write_text((UNITS / request.param).read_text().replace("/opt/tickpaper/bin", program))
    return path


@needs_systemd
def test_systemd_analyze_verify_is_clean(unit):
    result = analyse("verify", unit)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@needs_systemd
def test_the_exposure_is_two_or_lower(unit):
    result = analyse("security", "--offline=true", unit)
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", result.stdout)[1]) <= 2.0


def test_the_template_differs_only_in_its_names():
    plain, template = map(settings, NAMES)
    unnamed = {
        key: re.sub(r"-%i| \(%i\)", "", value).replace("%i", "config") for key, value in template.items()
    }
    assert unnamed == plain


def test_the_units_commands_start_and_reload_and_a_bad_config_is_not_retried(tmp_path):
    unit = settings("tickpaper.service")
    with Rig(tmp_path) as rig:

        def arguments(key):
            line = unit[key].replace("/etc/tickpaper", str(tmp_path)).replace("%S/tickpaper", str(rig.state))
            return shlex.split(line)[1:]

        rig.serve().launch(*arguments("ExecStart"))
        rig.await_log("started")
        rig.run(*arguments("ExecReload"))
        rig.configure(feed={"depth": 3}).run(*arguments("ExecReload"), status=2)
        rig.stop()
        rig.run(*arguments("ExecStart"), status=int(unit["RestartPreventExitStatus"]))
