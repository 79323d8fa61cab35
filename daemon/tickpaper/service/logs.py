"""Logs: JSON lines on stderr, or readable ones when stderr is a terminal."""

import logging
import sys
from collections.abc import Iterable
from decimal import Decimal

import msgspec
import structlog
from msgspec import structs

from tickpaper.compiling import show_compiling
from tickpaper.rows import EpochRow, EquityRow, Fill, ModelRow, Notice, RefusalRow, Row, SignalRow
from tickpaper.units import plain

# What each kind of row is called in the log, and which of its fields a person watching wants.
LOGGED: dict[type[Row], tuple[str, tuple[str, ...]]] = {
    SignalRow: ("signal", ("strategy", "symbol", "exposure", "confidence", "reason", "held_back_by")),
    Fill: ("fill", ("strategy", "symbol", "order_id", "side", "price", "qty", "fee", "liquidity")),
    RefusalRow: ("refusal", ("strategy", "symbol", "cause", "detail")),
    EquityRow: ("equity", ("strategy", "equity", "balance", "net_exposure")),
    ModelRow: ("new_model", ("strategy", "sha256")),
    EpochRow: ("epoch", ("strategy", "epoch", "cause")),
}

log = structlog.get_logger()


def configure_logging(level: str, **constants: object) -> None:
    def add_constants(_logger: object, _name: str, entry: structlog.typing.EventDict) -> object:
        return {**entry, **constants}

    processors: list[structlog.typing.Processor] = [structlog.processors.add_log_level, add_constants]  # type: ignore[list-item]
    if sys.stderr.isatty():
        processors += [
            structlog.processors.TimeStamper("%H:%M:%S"),
            lambda _logger, _name, entry: {key: value for key, value in entry.items() if key != "time_ns"},
            structlog.dev.ConsoleRenderer(sort_keys=False, pad_event_to=10),
        ]
    else:
        processors += [
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            lambda _logger, _name, entry: msgspec.json.encode(entry, enc_hook=str).decode(),
        ]
    structlog.configure(
        processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    logging.basicConfig(handlers=[_Forward(logging.WARNING)], force=True)
    show_compiling(lambda detail: log.info("compiling", detail=detail))


class _Forward(logging.Handler):
    """Libraries' warnings take the same form as ours."""

    def emit(self, record: logging.LogRecord) -> None:
        log.warning("library_warning", library=record.name, detail=record.getMessage())


def log_rows(rows: Iterable[Row]) -> None:
    logger = log.bind()
    for row in rows:
        if type(row) is Notice:
            fields = {name: value for name, value in structs.asdict(row).items() if value != ""}
            getattr(logger, fields.pop("level"))(**fields)
        elif type(row) in LOGGED:
            event, names = LOGGED[type(row)]
            values = ((name, getattr(row, name)) for name in names)
            fields = {name: plain(v) if type(v) is Decimal else v for name, v in values if v != ""}
            logger.info(event, **fields, time_ns=row.time_ns)
