"""vectorbt's side of portfolio_pnl.py. It needs an environment apart: hftbacktest wants an older numpy.

stdin is JSON with `opens`, `marks` and `targets`, each with a row for a day and a column for a symbol.
A target is the quantity to hold from that day's open, or NaN for no order. The answer has each symbol's PnL
so far, at each mark.
"""

import json
import sys

import numpy as np
import vectorbt

CASH = 1e7  # for each symbol, so that no order is cut short

if __name__ == "__main__":
    given = {name: np.array(table, float) for name, table in json.load(sys.stdin).items()}
    portfolio = vectorbt.Portfolio.from_orders(
        given["marks"], given["targets"], size_type="targetamount", price=given["opens"], init_cash=CASH
    )
    pnl = (portfolio.value() - CASH).to_numpy().tolist()
    json.dump({"pnl": pnl, "orders": len(portfolio.order_records)}, sys.stdout)
