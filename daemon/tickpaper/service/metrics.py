"""The latest status as Prometheus metrics. They are built on a scrape, so frames pay nothing for them."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from tickpaper.service.status import Status

STANDINGS = ("trading", "paused", "halted", "failed", "removed")
BRAKES = ("backlog", "disk_full")
MAX_HEALTH_FIGURES = 16

# Metric name, the status field that it shows, help. A name that ends in _total is a counter.
DAEMON_METRICS = (
    ("feed_messages_total", "frames", "Frames received from the stream."),
    ("feed_bad_frames_total", "bad_frames", "Frames that could not be read."),
    ("feed_disconnects_total", "disconnects", "Connections lost."),
    ("feed_connections", "connections_open", "Open connections."),
    ("feed_connections_wanted", "connections_wanted", "Connections that the symbols need."),
    ("rest_errors_total", "rest_errors", "REST requests that failed."),
    ("reload_failures_total", "failed_reloads", "Config edits that were refused."),
    ("backlog_frames", "backlog_frames", "Inputs waiting for the engine."),
    ("backlog_seconds", "backlog_s", "Age of the oldest waiting input."),
    ("disk_free_bytes", "free_disk_bytes", "Free space under the state folder."),
    ("configured_latency_seconds", "configured_latency_s", "The latency that paper orders are given."),
    ("simulated", "simulated", "1 when the market is simulated."),
)
SYMBOL_METRICS = (
    ("book_tradable", "tradable", "1 while the book is in sync and fresh."),
    ("book_age_seconds", "book_age_s", "Time since the last valid book message."),
    ("book_resyncs_total", "resyncs", "Times the book lost sync, through a skipped update or by crossing."),
    ("feed_lag_seconds", "lag_s", "From Bybit's stamp to receipt, for the last book message."),
    ("mid_usdt", "mid", "The mid price."),
    ("feature_drift", "feature_drift", "Largest one-minute mean of a normalised feature, in deviations."),
)
ACCOUNT_METRICS = (
    ("equity_usdt", "equity", "Balance plus unrealised PnL."),
    ("balance_usdt", "balance", "Starting balance plus the ledger."),
    ("net_pnl_usdt", "net_pnl", "PnL after fees and funding, over the account's whole history."),
    ("drawdown_ratio", "drawdown", "Fall of equity from its peak."),
    ("gross_exposure_usdt", "gross_exposure", "Sum of the positions' absolute values."),
    ("net_exposure_usdt", "net_exposure", "Longs minus shorts."),
    ("fees_usdt", "fees", "Fees paid so far, less any rebates."),
    ("funding_usdt", "funding", "Funding received so far; negative when paid."),
    ("working_orders", "working_orders", "Orders on their way, resting or waiting for a trigger."),
    ("epoch", "epoch", "Rises with each change of the strategy's settings or model."),
)
RETRAIN_METRICS = (
    ("retrain_running", "fitting", "1 while a model is being fitted."),
    ("retrain_failing", "failing", "1 from a failed fit until one succeeds."),
    ("retrain_failures_total", "failures", "Fits that failed, hung or gave a model that was refused."),
    ("retrain_model_age_seconds", "model_age_s", "Time since the latest retrained model took over."),
)
MODEL_METRICS = {
    "log_loss": "Recent log loss of predictions, scored before learning.",
    "prior_log_loss": "The class prior's log loss on the same labels.",
    "confidence": "Probability of the likelier direction, in the latest prediction.",
    "edge_bps": "Mean move of the mid after a signal, in its direction, before costs.",
}

Sample = tuple[tuple[str, ...], float | None]


def _family(name: str, description: str, labels: list[str], samples: Iterable[Sample]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"tickpaper_{name}", description, labels=labels)
    for values, number in samples:
        if number is not None:
            family.add_metric(values, float(number))
    return family


def _health_families(
    prefix: str,
    known: dict[str, str],
    labels: list[str],
    health: list[tuple[tuple[str, ...], dict[str, Any]]],
) -> Iterator[Metric]:
    """Plug-ins name their own figures, so the number and spelling of those are kept in bounds."""
    named = {name for _, figures in health for name in figures if re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name)}
    for name in [*known, *sorted(named - known.keys())][:MAX_HEALTH_FIGURES]:
        description = known.get(name, f"The {prefix}'s own figure for {name}.")
        yield _family(f"{prefix}_{name}", description, labels, ((key, got.get(name)) for key, got in health))


class StatusCollector(Collector):
    def __init__(self, latest: Callable[[], Status], age_s: Callable[[], float]) -> None:
        self._age_s = age_s
        self._latest = latest

    def collect(self) -> Iterator[Metric]:
        status = self._latest()
        for name, field, description in DAEMON_METRICS:
            yield _family(name, description, [], [((), getattr(status, field))])
        yield _family(
            "last_commit_age_seconds", "Time since this was made durable.", [], [((), self._age_s())]
        )
        brakes = (((cause,), cause in status.brakes) for cause in BRAKES)
        yield _family("brake", "1 while this cause keeps positions from being opened.", ["cause"], brakes)
        yield _latency(status)
        for name, field, description in SYMBOL_METRICS:
            yield _family(
                name, description, ["symbol"], (((s.symbol,), getattr(s, field)) for s in status.symbols)
            )
        gates = [((name, s.symbol), figures) for s in status.symbols for name, figures in s.gates.items()]
        scale = {"scale": "From 0 (new exposure is blocked) to 1 (it is let through)."}
        yield from _health_families("gate", scale, ["gate", "symbol"], gates)  # type: ignore[arg-type]
        yield from _account_families(status)
        spent = (((name,), seconds) for name, seconds in status.plugin_seconds.items())
        yield _family("strategy_seconds_total", "Time spent in a plug-in's own code.", ["strategy"], spent)
        for name, field, description in RETRAIN_METRICS:
            samples = (((each.strategy,), getattr(each, field)) for each in status.retraining)
            yield _family(name, description, ["strategy"], samples)
        failing = (((str(each.line),), each.failing) for each in status.recipients)
        yield _family("notify_failing", "1 from a failed message until one is delivered.", ["line"], failing)


def _latency(status: Status) -> Metric:
    bounds = [repr(bound) for bound, _ in status.latency_buckets] + ["+Inf"]
    counts = accumulate([count for _, count in status.latency_buckets] + [status.latency_overflow])
    return HistogramMetricFamily(
        "tickpaper_decision_latency_seconds",
        "From receiving a frame to every strategy having decided on it.",
        buckets=list(zip(bounds, counts, strict=True)),
        sum_value=status.latency_sum_s,
    )


def _account_families(status: Status) -> Iterator[Metric]:
    accounts = status.accounts
    for name, field, description in ACCOUNT_METRICS:
        yield _family(name, description, ["strategy"], (((a.strategy,), getattr(a, field)) for a in accounts))
    standings = (((a.strategy, standing), a.standing == standing) for a in accounts for standing in STANDINGS)
    yield _family("strategy_standing", "1 for the present standing.", ["strategy", "standing"], standings)
    fills = (((a.strategy, kind), a.fills.get(kind, 0)) for a in accounts for kind in ("maker", "taker"))
    yield _family("fills_total", "Fills, one for each price level.", ["strategy", "liquidity"], fills)
    refusals = (((a.strategy, cause), count) for a in accounts for cause, count in a.refusals.items())
    yield _family(
        "refusals_total", "Signals and orders refused or cut short.", ["strategy", "cause"], refusals
    )
    health = [((a.strategy, symbol), figures) for a in accounts for symbol, figures in a.models.items()]
    yield from _health_families("model", MODEL_METRICS, ["strategy", "symbol"], health)  # type: ignore[arg-type]
