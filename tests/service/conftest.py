import pytest

from service.long_run import write_long_run
from service.rig import Rig
from tickpaper.storage.folder import StateFolder


@pytest.fixture
def bare_rig(tmp_path):
    with Rig(tmp_path) as made:
        yield made


@pytest.fixture
def rig(bare_rig):
    """With two generated symbols being served, and the daemon not yet started."""
    return bare_rig.serve()


@pytest.fixture(scope="session")
def long_folder(tmp_path_factory):
    folder = StateFolder(tmp_path_factory.mktemp("long"))
    write_long_run(folder.journal)
    return folder
