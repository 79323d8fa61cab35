import numpy as np
import pytest

from service.rig import BTC
from tickpaper.commands.demo import demo
from tickpaper.commands.setup import config_template
from tickpaper.errors import InputError


def mids(rig):
    found = np.frombuffer(b"".join(row["points"] for row in rig.rows("mids", symbol=BTC)), "<f8")[1::2]
    return found[found > 0]


def test_a_demo_goes_on_in_its_own_folder_from_where_it_was_killed(bare_rig):
    rig, arguments = bare_rig, ("demo", "--listen", "127.0.0.1:0", "--state-dir", bare_rig.state)
    rig.launch(*arguments, "--edge-bps", 100, "--speed", 5)  # so that the price goes far
    rig.await_log("fill", strategy="hold", symbol=BTC)
    start_price = float(rig.rows("fills", strategy="hold", symbol=BTC)[0]["price"])
    rig.until(lambda: any(abs(mids(rig)[-1:] / start_price - 1) > 0.01))
    config = rig.state / "config.toml"
    config.write_text(running := config.read_text() + "[strategies.mine]\nkind = 'hold'\n")
    assert "another tickpaper is using" in rig.run(*arguments, status=1).stderr
    assert config.read_text() == running
    rig.kill()
    last_mid, before = mids(rig)[-1], rig.rows("fills")

    rig.launch(*arguments, "--edge-bps", 0)
    assert rig.await_log("started")["status_page"] in rig.daemon.stdout.read_text()
    joined = rig.await_log("fill", strategy="mine", symbol=BTC)
    rig.stop()
    assert float(joined["price"]) == pytest.approx(last_mid, rel=0.002)
    assert joined["time_ns"] > before[-1]["time_ns"] and rig.rows("fills")[: len(before)] == before
    assert (
        len(rig.rows("fills", strategy="hold", symbol=BTC)) == len(rig.rows("epochs", strategy="hold")) == 1
    )
    assert not rig.log(level="error") and not rig.log("wall_clock_stepped")
    rig.verify()


def test_any_other_folder_is_refused_and_left_as_it_is(rig):
    rig.start().stop()
    for config in (None, config_template().replace('state_dir = "state"', 'state_dir = "."')):
        if config:
            (rig.state / "config.toml").write_text(config)
        with pytest.raises(InputError, match="holds no demo"):
            demo(seconds=0, state_dir=rig.state)
    assert (rig.state / "config.toml").read_text() == config and not rig.rows("facts", name="simulated")


@pytest.mark.parametrize("listen", ["9464", '"127.0.0.1:9464"'])
def test_a_bad_address_is_refused_before_it_reaches_the_config(tmp_path, monkeypatch, listen):
    monkeypatch.setenv("no_proxy", "")  # the demo sets it
    with pytest.raises(InputError, match="--listen cannot be"):
        demo(seconds=0, listen=listen, state_dir=tmp_path)
    assert not any(tmp_path.iterdir())
