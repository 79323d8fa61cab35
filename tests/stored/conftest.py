import shutil
from pathlib import Path

import pytest

from tickpaper.storage.folder import StateFolder
from tickpaper.storage.recovery import open_to_run, recover


@pytest.fixture
def sample(tmp_path):
    """A copy of the stored state folder of that name."""
    return lambda name: shutil.copytree(Path(__file__).parent / name, tmp_path / name)


@pytest.fixture
def start():
    """Recovers a folder as the daemon does. Any warning fails the test."""

    def recovered(path):
        with open_to_run(StateFolder(path)) as journal:
            return recover(StateFolder(path), journal, pytest.fail)

    return recovered
