import pytest

from service.rig import Rig


@pytest.fixture
def bare_rig(tmp_path):
    with Rig(tmp_path) as made:
        yield made


@pytest.fixture
def rig(bare_rig):
    """With two generated symbols being served, and the daemon not yet started."""
    return bare_rig.serve()
