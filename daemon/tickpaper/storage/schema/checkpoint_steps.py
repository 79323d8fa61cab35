"""From each checkpoint format to the next, on plain dicts. A released step is never edited."""

from collections.abc import Callable
from typing import Any

from tickpaper.arrays import pack_state, unpack_loosely
from tickpaper.units import NEVER

Fields = dict[str, Any]
OpeningTimes = dict[tuple[str, str], int]  # when each position was opened, by strategy and symbol

# The layouts that format 1 had, as `CacheFormat.version` names them.
_V1_CACHES = {
    "book": "1.b56fd001",
    "features": "1.4b09fdac",
    "bars": "1.a43e62e4",
    "places": "1.babeb483",
    "taken": "1.78a43f44",
}
_NO_SPLIT = {
    "price": 0.0,
    "mid": 0.0,
    "moved_ns": 0,
    "open_interest": 0.0,
    "suspect_price": 0.0,
    "decide_ns": 0,
}
_NO_PORTFOLIO = {
    "close_ns": 0,
    "deadline_ns": NEVER,
    "arrived": {},
    "timer": {"due_ns": NEVER},
    "rebalancer": {"holds_growth": False, "last_refusal": ""},
}


def _pick(fields: Fields, *names: str, **renamed: str) -> Fields:
    return {name: fields[name] for name in names} | {new: fields[old] for new, old in renamed.items()}


def _v1_caches(**contents: object) -> Fields:
    return {
        name: {"version": _V1_CACHES[name], "content": pack_state(value)} for name, value in contents.items()
    }


def _v1_plugin(content: bytes | None) -> Fields | None:
    return None if content is None else {"version": 1, "content": content}


def _v1_feed(listing: Fields) -> Fields:
    state, market = listing["state"], listing["market"]
    pipeline = unpack_loosely(pack_state(market["pipeline"]))
    prices = _pick(market, "time_ns", "mark", "valid") | {"mid": float(pipeline[0]["trend"]["mid"])}
    return {
        "state": _pick(state, "history_follows", "funding", "resyncs", "mids") | {"split": _NO_SPLIT},
        "prices": prices
        | {"at_open": False, "bid_below": 0.0, "ask_above": 0.0, "bounce": 0.0, "traded": True},
        "gates": {name: _v1_plugin(content) for name, content in listing["gates"].items()},
        "caches": _v1_caches(
            book=_pick(market, "bids", "asks", "ticker", "recent_trades") | {"book": pipeline["book"]},
            features={"pipeline": pipeline},
            bars={"series": state["series"]},
        ),
    }


def _v1_trader(trader: Fields, opened_ns: int, hook: str) -> Fields:
    state, manager, venue = trader["state"], trader["state"]["manager"], trader["state"]["venue"]
    places = {order_id: order.pop("place") for order_id, order in venue["orders"].items()}
    for order in venue["orders"].values():
        order["owner"] = "exits" if order["trigger"] else "target"
    requests = [_pick(each, "due_ns", "action", "order_id", "qty", "price") for each in venue["in_flight"]]
    target = _pick(manager, "purpose", "closing", "close_first", "retry_ns", "repriced_ns")
    target |= _pick(manager, qty="target", set_ns="target_ns")
    has_exited = state["signal"]["exposure"] and manager["purpose"] in (
        "stop",
        "take_profit",
        "trailing_stop",
    )
    wish = _pick(state, "signal", "expires_ns", "wake_ns") | {
        "quoting": False,
        "size": _pick(state, "gate_scale", retry_ns="resize_ns")
        | {"wanted_qty": manager["target"], "joint_scale": 1.0},
        "given_by": hook,
        "exited_by": manager["purpose"] if has_exited else "",
        "target": target | {"sent_ns": max(manager["sent_ns"], default=None), "growth_held": False},
        "exits": _pick(manager, moved_ns="exits_moved_ns", retry_ns="exit_retry_ns"),
    }
    return {
        "state": {
            "wish": wish,
            "check": _pick(manager, "sent_ns", "last_refusal"),
            "exchange": {"orders": venue["orders"], "in_flight": requests},
            "timer": {"due_ns": NEVER},
            "timeframes": {"awaited_ns": 0},
            "opened_ns": opened_ns,
        },
        "strategy": _v1_plugin(trader["strategy"]),
        "caches": _v1_caches(
            places={"places": {order_id: place for order_id, place in places.items() if place}},
            taken=venue["taken"],
        ),
    }


def _v1_runner(name: str, desk: Fields, opened_ns: OpeningTimes) -> Fields:
    hook = "on_bar" if desk["state"]["bar_interval"] else "on_book"
    kept = ("terms", "account", "retired", "failure", "bar_interval", "health_minute", "sampled")
    return {
        "state": _pick(desk["state"], *kept)
        | {"monitor": _pick(desk["state"], "resetting", "review_due_ns"), "portfolio": _NO_PORTFOLIO},
        "portfolio": None,
        "traders": {
            symbol: _v1_trader(trader, opened_ns.get((name, symbol), 0), hook)
            for symbol, trader in desk["traders"].items()
        },
    }


def _from_v1(engine: Fields, opened_ns: OpeningTimes) -> Fields:
    return {
        "state": _pick(engine, "now_ns", "sample_ns", "own_tape", "brakes", "settings", "instruments")
        | {"ranking": [], "lineages": {}},
        "feeds": {symbol: _v1_feed(listing) for symbol, listing in engine["listings"].items()},
        "runners": {name: _v1_runner(name, desk, opened_ns) for name, desk in engine["desks"].items()},
    }


def _from_v2(engine: Fields, opened_ns: OpeningTimes) -> Fields:
    return engine | {"state": engine["state"] | {"barred": {}}}


STEPS: list[Callable[[Fields, OpeningTimes], Fields]] = [_from_v1, _from_v2]
