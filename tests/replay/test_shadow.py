import csv
import io
import json
from collections import Counter
from decimal import Decimal

import pytest
from msgspec import structs

from support import tickpaper
from tickpaper.data.inputs import Inputs
from tickpaper.data.orders import RealOrder, read_orders
from tickpaper.errors import InputError
from tickpaper.replay import own_orders, shadow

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
    assert (
        read_orders(tmp_path / "saved.csv", print).orders == read_orders(tmp_path / "clean.csv", print).orders
    )
    (tmp_path / "rounded.csv").write_text(ORDERS.replace(str(T0 + 10**8), "1.76723E+18"))
    with pytest.raises(InputError, match=r"line 2: the time 1\.76723E\+18 has lost"):
        read_orders(tmp_path / "rounded.csv", print)


def book(ms, update_id, bids):
    data = {"b": [[str(price), str(size)] for price, size in bids.items()], "a": [], "u": update_id}
    if update_id == 2:
        data["a"] = [["101", "10"]]
    frame = {"topic": "orderbook.50.XUSDT", "type": "snapshot" if update_id == 2 else "delta", "data": data}
    return f"{T0 + ms * 10**6} " + json.dumps(frame | {"ts": T0 // 10**6 + ms}, separators=(",", ":"))


def sale(ms, price, size):
    trade = {"T": T0 // 10**6 + ms, "S": "Sell", "v": str(size), "p": str(price), "i": str(ms)}
    return f"{T0 + ms * 10**6} " + json.dumps(
        {"topic": "publicTrade.XUSDT", "data": [trade]}, separators=(",", ":")
    )


def paper_fills_ms(folder, lines, bids, *options):
    """`bids` are (placed ms, price, qty, real fill ms)."""
    rows = [f"{T0 + ms * 10**6},buy,{price},{qty},{T0 + fill * 10**6}" for ms, price, qty, fill in bids]
    (folder / "x.tape").write_text("\n".join(lines))
    (folder / "orders.csv").write_text("\n".join(["placed_ns,side,price,qty,first_fill_ns", *rows]))
    printed = tickpaper("shadow", folder / "x.tape", "--orders", folder / "orders.csv", *options).stdout
    times = [row["paper_fill_ns"] for row in csv.DictReader(io.StringIO(printed))]
    return [(int(time) - T0) // 10**6 if time else None for time in times]


def test_an_order_in_the_book_waits_behind_its_neighbours_but_not_behind_itself(tmp_path):
    lines = [book(0, 2, {100: 1}), book(100, 3, {100: 3}), book(200, 4, {100: 5})]
    lines += [sale(1000, 100, 1), sale(2000, 100, 2), sale(3000, 100, 2)]
    bids = [(99, 100, 2, 2000), (199, 100, 2, 3000)]
    options = ["--queue-model", "pessimistic"]
    assert paper_fills_ms(tmp_path, lines, bids, *options) == [3000, None]
    assert paper_fills_ms(tmp_path, lines, bids, *options, "--in-book") == [2000, 3000]


@pytest.mark.parametrize("flushed", [False, True])
def test_a_price_that_comes_into_view_empty_has_no_queue(tmp_path, monkeypatch, flushed):
    if flushed:
        monkeypatch.setattr(shadow, "FULL_BYTES", 0)
    lines = [book(0, 2, {100: 1}), book(500, 3, {100: 2}), book(600, 4, {98: 1}), book(700, 5, {99: 5})]
    (tmp_path / "x.tape").write_text("\n".join([*lines, sale(1000, 99, 1)]))
    order = RealOrder(T0 + 10**8, "buy", Decimal(99), Decimal(1))
    stream = Inputs([tmp_path / "x.tape"], print).events()
    assert shadow.shadow_fills(stream, "XUSDT", [order], "pessimistic", print) == [T0 + 10**9]


def test_on_real_orders_the_default_model_beats_hftbacktests_best_and_is_not_kind(shared_data):
    """hftbacktest 2.4.4 gets 397 of these wrong. benchmarks/fill_fidelity.py measures that."""
    orders = read_orders(shared_data / "queue/cme-es-2023-12-25.orders.csv", print).orders
    tape = list(Inputs([shared_data / "queue/cme-es-2023-12-25.tape.gz"], print).events())
    verdicts = Counter()
    for group in own_orders.strangers(orders):
        blind = [structs.replace(order, first_fill_ns=None) for order in group]
        fair = own_orders.without(tape, "ESUSDT", group)
        verdicts += shadow.score(group, shadow.shadow_fills(fair, "ESUSDT", blind, "estimate", print))
    assert verdicts.total() == 2729
    assert verdicts.total() - verdicts["right"] < 397
    assert verdicts["false"] + verdicts["early"] <= verdicts["late"] + verdicts["missed"]
