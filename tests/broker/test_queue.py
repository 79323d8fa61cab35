import math
import random

import msgspec
import pytest

from tickpaper.broker.queue import (
    MAX_HELD_CHANGES,
    QUEUE_MODELS,
    EstimatedQueue,
    OptimisticQueue,
    PessimisticQueue,
    Queue,
)

MS = 1_000_000
CAUTIOUS_FIRST = [PessimisticQueue, EstimatedQueue, OptimisticQueue]
every_model = pytest.mark.parametrize("model", QUEUE_MODELS.values(), ids=QUEUE_MODELS.keys())


# Events are named by the exchange's time in ms since the join, which also serves as their sequence number.
def join(model, size, book_age_ms=0, **options):
    book_ms = 1000 - book_age_ms
    return model.join(1000 * MS, size, book_ms * MS, book_ms, book_ms, **options)


def row(ms, size):
    return [ms * MS, 1000 + ms, 1000 + ms, size]


def show(queue, ms, size):
    queue.on_levels([row(ms, size)])


def sell(queue, ms, size, through=False, with_seq=True):
    return queue.on_trade(ms * MS, size, through, 1000 + ms, 1000 + ms if with_seq else 0)


def size_ahead(queue):
    return 1000 - sell(queue, 1_000_000, 1000)


@every_model
@pytest.mark.parametrize("with_seq", [True, False])
@pytest.mark.parametrize(
    "arrivals",
    [
        "print1 print2",
        "print1 book1 print2 book2",
        "book1 print1 book2 print2",
        "print1 print2 book1 book2",
        "book1 book2 print1 print2",
    ],
)
def test_a_trade_counts_once_in_any_arrival_order(model, with_seq, arrivals):
    queue = join(model, 10.0)
    for name in arrivals.split():
        ms = 100 * int(name[-1])
        if name.startswith("print"):
            assert sell(queue, ms, 4.0, with_seq=with_seq) == 0
        else:
            show(queue, ms, {100: 6.0, 200: 2.0}[ms])
    assert sell(queue, 300, 3.0, with_seq=with_seq) == 1
    assert sell(queue, 400, 3.0, with_seq=with_seq) == 3


@every_model
def test_a_late_print_fills_as_it_would_have_on_time(model):
    queue = join(model, 10.0)
    show(queue, 120, 0.0)
    assert sell(queue, 100, 12.0) == 2


@every_model
def test_a_print_too_late_to_line_up_is_not_counted_again(model):
    queue = join(model, 10.0)
    queue.on_levels([row(100 + index, 6.0) for index in range(MAX_HELD_CHANGES + 1)])
    assert sell(queue, 90, 4.0) == 0
    assert size_ahead(queue) == 6


@every_model
def test_sequence_numbers_outrank_times(model):
    queue = model.join(0, 0.0, 0, 1000, 50)
    assert queue.on_trade(1, 1.0, False, 1000, 50) == 0
    assert queue.on_trade(1, 1.0, False, 1000, 51) == 1


@every_model
def test_a_print_older_than_the_joined_book_changes_nothing(model):
    queue = join(model, 10.0)
    assert sell(queue, -5, 50.0, through=True) == 0
    queue.traded_before_joining(4.0, False, 995, 995)
    assert size_ahead(queue) == 10


@every_model
def test_a_print_through_the_price_clears_the_queue(model):
    queue = join(model, math.nan)
    assert sell(queue, 100, 2.0, through=True) == 2
    show(queue, 90, 30.0)
    show(queue, 200, 40.0)
    assert size_ahead(queue) == 0


@every_model
def test_prints_before_joining_shorten_the_queue_once(model):
    queue = join(model, 10.0, book_age_ms=15)
    queue.traded_before_joining(4.0, False, 990, 990)
    show(queue, 5, 6.0)
    assert size_ahead(queue) == 6


@every_model
def test_a_level_out_of_view_is_not_taken_for_empty(model):
    queue = join(model, math.nan)
    show(queue, 50, math.nan)
    assert sell(queue, 100, 500.0) == 0
    queue.on_levels([row(200, 7.0), row(300, math.nan), row(400, 9.0)])
    assert size_ahead(queue) == 7


@every_model
def test_float_dust_does_not_fill(model):
    queue = join(model, 0.3)
    assert sell(queue, 100, 0.1) == 0
    assert sell(queue, 200, 0.2) == 0
    assert sell(queue, 300, 0.1) == 0.1


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([7], [7, 7, 7]),  # Nobody is behind.
        ([40, 37], [10, 10, 7]),  # More orders, and younger ones, are behind.
        ([14, 17, 14, 10], [10, 10, 3]),  # Two orders came and went.
        ([14, 17, 13], [10, 10, 6]),  # The older of the two went.
        ([11, 5], [5, 5, 4]),  # Too large to have been behind, and the one behind need not have gone.
        ([20, 4], [4, 4, 0]),
    ],
)
def test_whose_cancel_it_was(sizes, expected):
    queues = [join(model, 10.0, ordinary_size=1.0) for model in CAUTIOUS_FIRST]
    for queue in queues:
        queue.on_levels([row(5000 * (index + 1), size) for index, size in enumerate(sizes)])
    assert [size_ahead(queue) for queue in queues] == expected


def test_churn_at_the_back_does_not_wear_away_the_front():
    queue = join(EstimatedQueue, 10.0, ordinary_size=1.0)
    queue.on_levels([row(100 + turn, 10.0 if turn % 2 else 17.0) for turn in range(200)])
    assert size_ahead(queue) >= 9


@pytest.mark.parametrize(
    ("shown_ms", "options", "expected"),
    [
        (5, {"ordinary_size": 1.0}, [30, 24, 10]),  # Twenty orders, and most of the interval.
        (5, {"ordinary_size": 20.0}, [30, 30, 10]),  # One order cannot be split.
        (15, {"ordinary_size": 20.0}, [30, 10, 10]),
        (20, {"ordinary_size": 1.0}, [10, 10, 10]),
        (50, {"ordinary_size": 1.0, "book_period_ns": 100 * MS}, [30, 20, 10]),
    ],
)
def test_size_shown_just_after_joining_may_have_come_first(shown_ms, options, expected):
    queues = [join(model, 10.0, book_age_ms=500, **options) for model in CAUTIOUS_FIRST]
    for queue in queues:
        show(queue, shown_ms, 30.0)
    assert [size_ahead(queue) for queue in queues] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ms", "size", "expected"),
    [(1, 2.0, [0, 0, 2]), (1, 5.0, [3, 3, 5]), (19, 2.0, [0, 2, 2]), (21, 2.0, [2, 2, 2])],
)
def test_a_print_just_after_joining_met_an_order_that_may_have_come_first(ms, size, expected):
    queues = [join(model, 0.0, book_age_ms=500, ordinary_size=2.0) for model in CAUTIOUS_FIRST]
    assert [sell(queue, ms, size) for queue in queues] == expected


@every_model
def test_an_order_that_has_filled_stays_at_the_front(model):
    queue = join(model, 0.0, book_age_ms=15)
    assert sell(queue, 1, 1.0) == 1
    show(queue, 5, 30.0)
    assert size_ahead(queue) == 0


@every_model
def test_state_is_bounded(model):
    queue = join(model, 1e6)
    queue.on_levels([row(ms, 1e6 + ms) for ms in range(1, 5000)])
    for ms in range(5000, 10_000):
        sell(queue, ms, 1.0)
    assert len(msgspec.msgpack.encode(queue)) < 7000


def random_fills(model, seed, unit=1.0, batched=False, restored=False):
    """Play a random level whose prints arrive both before and after the book messages that show them."""
    rng = random.Random(seed)
    level = rng.randrange(60)
    first_size = level * unit if seed % 5 else math.nan
    queue = join(model, first_size, book_age_ms=15, ordinary_size=unit)
    events = []
    for ms in range(5, 6000, 20):
        if rng.random() < (0.1 if seed % 2 else 0.01):
            traded = rng.randint(1, 9)
            level = max(0, level - traded)
            events.append((ms + rng.randint(-50, 50), "print", ms, traded * unit))
        level = max(0, level + rng.randint(-3, 4))
        events.append((ms, "book", ms, level * unit if rng.random() < 0.95 else math.nan))
    fills, waiting = [], []
    for _, kind, ms, size in [*sorted(events), (7000, "print", 7000, 500 * unit)]:
        if kind == "book":
            waiting.append(row(ms, size))
        if kind == "print" or not batched:
            queue.on_levels(waiting)
            waiting = []
        if kind == "print":
            fills.append(sell(queue, ms, size) / unit)
        if restored:
            queue = msgspec.msgpack.decode(msgspec.msgpack.encode(queue), type=Queue)
    return fills


@every_model
@pytest.mark.parametrize("variant", ["batched", "restored"])
def test_batching_and_restoring_change_nothing(model, variant):
    for seed in range(30):
        assert random_fills(model, seed, **{variant: True}) == random_fills(model, seed)


@every_model
@pytest.mark.parametrize("unit", [0.001, 1e-7, 1e6])
def test_the_size_unit_changes_nothing(model, unit):
    for seed in range(30):
        assert random_fills(model, seed, unit) == pytest.approx(random_fills(model, seed))


def test_the_estimate_lies_between_the_bounds():
    for seed in range(100):
        for least, estimate, most in zip(
            *(random_fills(model, seed) for model in CAUTIOUS_FIRST), strict=True
        ):
            assert 0 <= least <= estimate + 1e-9 <= most + 2e-9


def first_fills(seed):
    """When an order in a known queue of real orders first fills, and when each model says so.

    Here each order keeps its own rate of cancelling for life, which is not what the estimate assumes.
    """
    rng = random.Random(seed)

    def new_order(is_ahead, rates):
        return {
            "size": float(rng.choice([1, 1, 1, 2, 2, 3, 5, 8])),
            "ahead": is_ahead,
            "rate": rng.choice(rates),
        }

    orders = [new_order(True, [0.002, 0.002, 0.02]) for _ in range(rng.randint(3, 15))]
    level = sum(order["size"] for order in orders)
    queues = {model: join(model, level, ordinary_size=2.0) for model in CAUTIOUS_FIRST}
    fills = {}
    for ms in range(100, 40_000, 100):
        if rng.random() < 0.1:
            size = left = float(rng.randint(1, 4))
            if size > sum(order["size"] for order in orders if order["ahead"]):
                fills.setdefault("real", ms)
            for order in orders:
                order["size"], left = max(0.0, order["size"] - left), max(0.0, left - order["size"])
            for model, queue in queues.items():
                if sell(queue, ms, size):
                    fills.setdefault(model, ms)
        elif rng.random() < 0.3:
            orders.append(new_order(False, [0.002, 0.02, 0.3, 0.3]))
        else:
            orders = [order for order in orders if rng.random() > order["rate"]]
        for queue in queues.values():
            show(queue, ms, sum(order["size"] for order in orders))
        if len(fills) == 4:
            break
    return fills


def test_in_a_known_queue_the_bounds_hold_and_the_estimate_beats_both():
    trials = [first_fills(seed) for seed in range(200)]
    assert all(fills[OptimisticQueue] <= fills["real"] <= fills[PessimisticQueue] for fills in trials)
    wrong = {model: sum(fills[model] != fills["real"] for fills in trials) for model in CAUTIOUS_FIRST}
    assert wrong[EstimatedQueue] < min(wrong[PessimisticQueue], wrong[OptimisticQueue]), wrong
