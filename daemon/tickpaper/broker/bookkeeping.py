"""What an order leaves in the account and the journal."""

from decimal import Decimal

from tickpaper.broker.holding import Holding
from tickpaper.broker.orders import Order, side_name
from tickpaper.rows import Fill, Liquidity, OrderRow, OrderUpdateRow


def journal_order(holding: Holding, order: Order) -> None:
    account = holding.account
    row = OrderRow(
        account.clock.now_ns,
        account.name,
        order.id,
        holding.market.symbol,
        side_name(order.side),
        "market" if order.price is None else "limit",
        order.qty,
        order.price,
        order.trigger.price if order.trigger else None,
        order.time_in_force,
        int(order.reduce_only),
        order.purpose,
        holding.market.mid,
        order.epoch,
    )
    account.rows.append(row)


def journal_update(holding: Holding, order: Order) -> None:
    account = holding.account
    row = OrderUpdateRow(
        account.clock.now_ns,
        account.name,
        order.id,
        order.status,
        order.qty,
        order.price,
        order.trigger.price if order.trigger else None,
        order.filled,
        order.reason,
    )
    account.rows.append(row)


def book_fill(
    holding: Holding,
    order: Order,
    price: Decimal,
    qty: Decimal,
    liquidity: Liquidity,
    quotes: tuple[float, float],
) -> Fill:
    account, symbol = holding.account, holding.market.symbol
    fee = qty * price * holding.fee_rates[liquidity]
    realised = account.trade(symbol, order.side * qty, price)
    account.book("pnl", realised, symbol, order.id, order.epoch)
    account.book("fee", -fee, symbol, order.id, order.epoch)
    account.count_fill(liquidity)
    fill = Fill(
        account.clock.now_ns,
        account.name,
        symbol,
        order.id,
        side_name(order.side),
        price,
        qty,
        fee,
        liquidity,
        realised,
        account.position(symbol),
        order.purpose,
        *quotes,
        order.epoch,
    )
    account.rows.append(fill)
    return fill
