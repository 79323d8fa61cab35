"""Commands that a package adds by entry point."""

import os

import pytest

from support import tickpaper

MODULES = {
    "greeting": 'def greet(name: str):\n    "Say hello."\n    print("hello", name)\n',
    "quitter": "raise SystemExit('no licence')\n",
    "odd": "def odd(table: 'Undefined'): ...\n",
}
ENTRY_POINTS = """[tickpaper.commands]
greet = greeting:greet
status = greeting:greet
absent = no_such_module:absent
quits = quitter:quits
odd = odd:odd
"""


@pytest.fixture
def with_package(tmp_path):
    for name, source in MODULES.items():
        (tmp_path / f"{name}.py").write_text(source)
    info = tmp_path / "theirs-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": path}


def imported_by(*arguments, env):
    """Python's verbose mode lists every module, including those loaded by name."""
    lines = tickpaper(*arguments, env=env | {"PYTHONVERBOSE": "1"}, check=False).stderr.splitlines()
    return {line.split("'")[1] for line in lines if line.startswith("import '")}


def test_a_package_adds_a_command_and_its_broken_ones_harm_no_other(with_package):
    assert tickpaper("greet", "you", env=with_package).stdout == "hello you\n"
    listed = tickpaper("--help", env=with_package).stdout
    assert listed.count("Say hello.") == 1
    assert listed.count("Cannot be loaded.") == 3
    assert "Show the running daemon's" in listed


@pytest.mark.parametrize(("name", "cause"), [("absent", "No module named"), ("quits", "no licence")])
def test_a_broken_command_says_why(with_package, name, cause):
    result = tickpaper(name, "file", "--option", env=with_package, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("error: cannot load") and cause in result.stderr


def test_help_loads_the_models_commands_but_no_model():
    modules = imported_by("--help", env=os.environ)
    for package in ("flow", "hopfield_patterns", "matching_network", "online_softmax"):
        assert f"tickpaper_strategies.{package}.command" in modules
    assert not modules & {"numpy", "numba", "onnxruntime"}


def test_status_loads_no_installed_command(with_package, tmp_path):
    modules = imported_by("status", "--state-dir", tmp_path, env=with_package)
    assert "tickpaper.commands.control" in modules
    assert not modules & {"greeting", "tickpaper_strategies", "numpy", "numba", "onnxruntime"}
