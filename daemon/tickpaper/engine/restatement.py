"""The journal's word on accounts, which replaces the engine's when replaying the tape disagrees with it."""

from msgspec import Struct

from tickpaper.account.account import AccountState
from tickpaper.broker.orders import Order
from tickpaper.events import Event
from tickpaper.plugins.api import Signal
from tickpaper.units import NEVER


class RestatedSymbol(Struct, frozen=True):
    signal: Signal | None = None
    expires_ns: int = NEVER
    opened_ns: int = 0
    orders: tuple[Order, ...] = ()


class RestatedAccount(Struct, frozen=True):
    account: AccountState
    symbols: dict[str, RestatedSymbol]  # those with a position or an order


class Restate(Event, frozen=True):
    accounts: dict[str, RestatedAccount]
