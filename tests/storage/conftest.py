import shutil

import pytest

from storage.runs import Run


@pytest.fixture(scope="session")
def _killed(tmp_path_factory):
    home = tmp_path_factory.mktemp("killed")
    with Run(home / "running") as run:
        for _ in range(3):
            run.trade(6, 1).rotate()
        run.trade(2).commit(checkpoint=True)
        shutil.copytree(home / "running", home / "earlier")
        run.trade(2).commit(checkpoint=True)
        for _ in range(3):
            run.trade(3, 1).commit()
    with Run(home / "another", seed=2, start_ns=run.now_ns + 10**12) as run:
        run.trade(12).rotate().trade(12).commit()
    return home


@pytest.fixture
def state(_killed, tmp_path):
    """Four tape files, and fills after the last checkpoint. Beside it: an earlier copy, and another run."""
    for name in ("earlier", "another"):
        (tmp_path / name).symlink_to(_killed / name)
    return shutil.copytree(_killed / "running", tmp_path / "state")
