import csv
import io

import pytest

from support import tickpaper
from tickpaper.errors import InputError
from tickpaper.replay import shadow

T0 = 1_767_225_600 * 10**9
ORDERS = f"""placed_ns,cancel_ns,side,price,qty,note
{T0 + 10**8},{T0 + 10**10},buy,100,1,"fills, in time"
{T0 + 10**8},{T0 + 15 * 10**8},buy,100,1,cancelled first
{T0 + 10**8},,buy,101,1,would take
{T0 + 10**8},,sell,101,1,never reached
"""


def test_shadow_prints_the_orders_again_with_their_paper_fills(tmp_path):
    sale = '{"topic":"publicTrade.XUSDT","data":[{"T":%d,"S":"Sell","v":"6","p":"100","i":"%d"}]}'
    lines = [
        f'{T0} {{"topic":"orderbook.50.XUSDT","type":"snapshot","ts":{T0 // 10**6},'
        '"data":{"b":[["100","10"]],"a":[["101","10"]],"u":2}}',
        *(f"{T0 + n * 10**9} " + sale % (T0 // 10**6 + n * 1000, n) for n in (1, 2)),
    ]
    (tmp_path / "x.tape").write_text("\n".join(lines))
    (tmp_path / "orders.csv").write_text(ORDERS)
    printed = tickpaper("shadow", tmp_path / "x.tape", "--orders", tmp_path / "orders.csv").stdout
    endings = [",paper_fill_ns", f",{T0 + 2 * 10**9}", ",", ",", ","]
    assert printed.splitlines() == [
        line + end for line, end in zip(ORDERS.splitlines(), endings, strict=True)
    ]


def test_orders_saved_by_a_spreadsheet(tmp_path):
    (tmp_path / "clean.csv").write_text(ORDERS)
    saved = ORDERS.replace(",", ";").replace("buy", "Buy").replace("side", "Side").replace("\n", "\r\n")
    (tmp_path / "saved.csv").write_text(f"\ufeff{saved};;;;;\r\n")
    assert shadow.read_orders(tmp_path / "saved.csv")[2] == shadow.read_orders(tmp_path / "clean.csv")[2]
    (tmp_path / "rounded.csv").write_text(ORDERS.replace(str(T0 + 10**8), "1.76723E+18"))
    with pytest.raises(InputError, match=r"line 2: placed_ns is 1\.76723E\+18"):
        shadow.read_orders(tmp_path / "rounded.csv")


@pytest.mark.parametrize(
    ("name", "to_beat"), [("cme-es-2023-12-25", 0.173), ("nasdaq-amzn-2012-06-21", 0.062)]
)
def test_on_real_orders_the_default_model_beats_hftbacktests_best(shared_data, tmp_path, name, to_beat):
    real = list(csv.DictReader((shared_data / f"queue/{name}.orders.csv").open()))
    blind = [",".join(list(order.values())[:5]) for order in real]  # the model never sees the answers
    (tmp_path / "blind.csv").write_text("\n".join(["placed_ns,cancel_ns,side,price,qty", *blind]))
    instruments = shared_data / "tapes/instruments-other-venues.json"
    tape = shared_data / f"queue/{name}.tape.gz"
    printed = tickpaper(
        "shadow", tape, "--orders", tmp_path / "blind.csv", "--instruments", instruments
    ).stdout
    wrong = 0
    for order, paper in zip(real, csv.DictReader(io.StringIO(printed)), strict=True):
        wrong += abs(int(order["first_fill_ns"] or 0) - int(paper["paper_fill_ns"] or 0)) > 10**8
    assert wrong / len(real) < to_beat
