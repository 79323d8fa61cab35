from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real market data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """So that no test reads the tester's cache of recordings, or fills it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TICKPAPER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
