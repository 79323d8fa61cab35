"""Rebuilds every figure in docs/models/hopfield-patterns.md, the paper's Tables 2 to 4 first.

    python benchmarks/hopfield_tables.py [DATA [--only-candles]]

With DATA, a folder with candles/ and tapes/ in it, it also scans and replays real candles.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from tickpaper.commands.terminal import print_table
from tickpaper.data.candles import read_candles
from tickpaper.serving import load_model
from tickpaper.training import Job
from tickpaper.training.fitting import prepare_torch
from tickpaper_strategies.hopfield_patterns import baselines, lahn, networks, synthetic
from tickpaper_strategies.hopfield_patterns.representations import REPRESENTATIONS, timed_pip
from tickpaper_strategies.hopfield_patterns.scanner import STARTER, Scanner
from tickpaper_strategies.hopfield_patterns.synthetic import NOISY_ELEVEN, NOISY_SIX, NORMAL, Distortion
from tickpaper_strategies.hopfield_patterns.templates import BUILT_IN, WIDTH, Template, to_template_range
from tickpaper_strategies.hopfield_patterns.training import Params

SEED = 2021  # nothing was fitted or chosen on it
SAMPLES, WALKS = 1000, 100_000
TEMPLATES = list(BUILT_IN.values())
SHORT_NAMES = [
    "H&S",
    "triangle",
    "cup",
    "rev. cup",
    "triple",
    "d. top",
    "d. bottom",
    "s. top",
    "s. bottom",
    "flag",
    "wedge",
]
PUBLISHED = {"pip_grid": "PIP grid", "equal_parts_grid": "Equal-parts grid", "scaling_pip": "Scaling PIP"}
PAPER_METHODS = ("Euclidean < 3", "DTW < 17", "PIP-VD", *PUBLISHED.values())
# Title, patterns, distortion, and the paper's accuracies in thousandths: a row for each of PAPER_METHODS,
# with the overall figure last. Table 4's noisy PIP-VD column repeats its Euclidean one in the paper itself.
SETTINGS = [
    ("Table 2, normal", 6, NORMAL, "897; 998; 868; 874; 940; 960"),
    ("Table 2, noisy", 6, NOISY_SIX, "557; 919; 806; 803; 825; 913"),
    ("Table 3, noise 0.15", 6, Distortion(1, 0.15), """
        565 550 715 725 245 760 593; 960 955 995 995 920 990 969; 1000 985 895 810 995 610 883;
        1000 945 895 850 995 550 873; 550 785 935 975 845 940 838; 990 925 915 900 990 960 947"""),
    ("Table 3, noise 0.20", 6, Distortion(1, 0.20), """
        535 445 665 590 225 660 520; 940 930 955 980 885 895 931; 975 970 800 690 975 515 821;
        975 930 755 710 995 500 811; 555 630 905 940 735 935 783; 890 875 915 895 940 925 907"""),
    ("Table 3, noise 0.25", 6, Distortion(1, 0.25), """
        495 410 645 665 165 715 516; 845 855 915 925 790 825 859; 930 960 625 540 955 530 757;
        930 905 685 540 905 505 745; 630 715 865 930 715 910 794; 785 795 835 760 945 890 835"""),
    ("Table 4, normal", 11, NORMAL, """
        845 835 965 960 550 935 965 870 885 990 990 890; 985 1000 1000 990 1000 955 1000 965 920 815 995 966;
        955 975 580 605 985 510 520 775 760 905 910 771; 890 945 685 675 990 480 425 695 650 815 515 706;
        345 705 960 860 790 980 990 860 885 1000 925 845; 820 870 730 785 985 940 905 720 675 990 665 826"""),
    ("Table 4, noisy", 11, NOISY_ELEVEN, """
        465 410 640 635 170 585 620 605 535 855 750 570; 875 820 850 865 810 655 835 780 670 580 835 780;
        465 410 640 635 170 585 620 605 535 855 750 570; 925 925 700 680 985 475 435 685 655 795 300 687;
        215 720 725 600 460 800 890 750 650 995 820 693; 845 905 680 735 945 865 875 720 685 985 675 810"""),
]  # fmt: skip
REPLAY_CONFIG = """
[limits]
max_daily_loss_pct = 100
max_drawdown_pct = 100
[strategies.patterns]
kind = "hopfield_patterns"
[strategies.hold]
kind = "hold"
[strategies.coin]
kind = "random"
every_s = 176400  # 49 bars
seed = 1
"""


def show(header, rows):
    print_table(header, rows)
    print()


def nearest(distances, threshold=np.inf):
    return np.where(distances.min(axis=1) < threshold, distances.argmin(axis=1), -1)


def methods_for(count):
    """Each takes windows, and gives the number of a pattern for each, or -1."""
    templates, model = TEMPLATES[:count], load_model(STARTER)
    ideals = synthetic.ideal_windows(templates)
    times, heights = (
        np.array([each.times for each in templates]),
        np.array([each.heights for each in templates]),
    )
    methods = {
        "Euclidean < 3": lambda windows: nearest(baselines.euclidean(windows, ideals), 3),
        "Euclidean": lambda windows: nearest(baselines.euclidean(windows, ideals)),
        "DTW < 17": lambda windows: nearest(baselines.dtw(windows, ideals), 17),
        "PIP-VD": lambda windows: nearest(baselines.pip_distance(windows, times, heights)),
    }

    def settled(network, represent):
        return lambda windows: networks.scores_of(network, represent(windows)).argmax(axis=1)

    for representation, name in PUBLISHED.items():
        stored, represent = networks.published(templates, representation), REPRESENTATIONS[representation]
        methods[name] = settled(networks.Settling(stored, networks.SETTLED_STEPS), represent)
        methods[f"{name}, 3 steps"] = settled(networks.Settling(stored, 3), represent)
        methods[f"{name}, no network"] = settled(networks.Settling(stored, 0), represent)
    job = Job([], Params())
    prepare_torch(job)
    trained = networks.unrolled(templates, "timed_pip", job)
    methods["Unrolled"] = settled(trained, lambda windows: timed_pip(to_template_range(windows)))
    # A pattern's score depends on its own exemplars alone, so the first six are a memory of six.
    methods["Softmax (starter)"] = lambda windows: nearest(
        -model.run_rows(synthetic.unit_rows(windows))[0][:, :count]
    )
    return methods


def accuracy_tables():
    methods = {count: methods_for(count) for count in (6, 11)}
    for number, (title, count, distortion, printed) in enumerate(SETTINGS):
        windows, labels = synthetic.samples(
            TEMPLATES[:count], distortion, SAMPLES, np.random.default_rng([SEED, number])
        )
        paper = dict(zip(PAPER_METHODS, (row.split() for row in printed.split(";")), strict=True))
        columns, rows = len(paper["PIP-VD"]), []
        for name, method in methods[count].items():
            right = method(windows) == labels
            ours = [*right.reshape(count, -1).mean(axis=1), right.mean()][-columns:]
            theirs = [f" ({int(each) / 1000:.3f})" for each in paper.get(name, ())] or [""] * columns
            rows.append((name, *(f"{mine:.3f}{other}" for mine, other in zip(ours, theirs, strict=True))))
        show((f"{title}: ours (paper)", *[*SHORT_NAMES[:count], "overall"][-columns:]), rows)


def stability_table():
    rows = []
    for representation, name in PUBLISHED.items():
        for count in (6, 11):
            checks = lahn.stability(networks.published(TEMPLATES[:count], representation))
            rows.append((name, count, *((check < 0).sum() for check in checks)))
    show(("Stable patterns", "stored", "theorem as printed", "with H halved", "by the Jacobian"), rows)


def rejection_tables():
    model, random = load_model(STARTER), np.random.default_rng([SEED, 100])
    scanner, own = (
        Scanner(model),
        (("v", Template((1, -1, 1), "long")), ("n", Template((0, 2, 1, 3), "long"))),
    )
    gaussian = synthetic.random_walks(WALKS, scanner.span, random)
    jumpy = np.exp(0.003 * random.standard_t(3, gaussian.shape).cumsum(axis=1))
    cases = {
        "Gaussian": (scanner, gaussian),
        "Student-t, 3 degrees": (scanner, jumpy),
        "Gaussian, with two own templates": (Scanner(model, own=own), gaussian),
        "Gaussian, windows 30, 60 and 97": (Scanner(model, (30, 60, 97)), gaussian),
    }
    show(
        ("Random walks", "scans that match"),
        [(name, f"{len(by.scan(walks)) / WALKS:.2%}") for name, (by, walks) in cases.items()],
    )

    rows, names = [], list(BUILT_IN)
    for title, distortion in {
        "noise 0.05": Distortion(2 / 3, 0.05),
        "normal": NORMAL,
        "noisy": NOISY_ELEVEN,
    }.items():
        windows, labels = synthetic.samples(TEMPLATES, distortion, SAMPLES, random)
        lead_in = gaussian[: len(windows), : scanner.span - WIDTH]
        planted = 1 + 0.02 * (windows - windows[:, :1])
        found = scanner.scan(np.hstack([lead_in / lead_in[:, -1:], planted]))
        right = sum(match.pattern == names[labels[row]] for row, match in found.items())
        rows.append((title, f"{right / len(windows):.3f}", f"{(len(found) - right) / len(windows):.3f}"))
    show(("Planted after a walk", "accepted and right", "accepted and wrong"), rows)


def cpu_ms(work, repeats):
    work()
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats * 1000


def speed_table():
    model, random = load_model(STARTER), np.random.default_rng([SEED, 101])
    whole, single = Scanner(model), Scanner(model, (WIDTH,))
    window, ideals = (
        synthetic.samples(TEMPLATES[:1], NORMAL, 1, random)[0],
        synthetic.ideal_windows(TEMPLATES),
    )
    walks = synthetic.random_walks(1000, whole.span, random).astype(float)
    times = {
        "One window, from closes to verdict": cpu_ms(lambda: single.scan(walks[:1, -WIDTH:]), 5000),
        "One window, compiled DTW alone": cpu_ms(lambda: baselines.dtw(window, ideals), 5000),
        "A bar's scan of five windows": cpu_ms(lambda: whole.scan(walks[:1]), 5000),
        "A window, in a scan of a file": cpu_ms(lambda: whole.scan(walks), 20)
        / len(walks)
        / len(whole.windows),
    }
    dtw_ms = times["One window, compiled DTW alone"]
    show(
        ("CPU time", "ms", "in DTW windows"),
        [(name, f"{ms:.4f}", f"{ms / dtw_ms:.2f}") for name, ms in times.items()],
    )
    count = 20
    start_ms = cpu_ms(lambda: Scanner(model, own=(("v", Template((1, -1, 1), "long")),)), count)
    print(f"Calibrating one own template at start-up takes {start_ms:.0f} ms.\n")


def tickpaper(*arguments):
    command = [sys.executable, "-m", "tickpaper", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def real_candles(data, scratch):
    """Only candles after the starter model's training span."""
    scanner, files = Scanner(load_model(STARTER)), []
    for candles in read_candles(sorted(data.glob("candles/*USDT-1h.parquet")), lambda message: None):
        later = candles.bars[candles.bars["open_ns"] > scanner.contract.trained_on[1]]
        table = pd.DataFrame(
            {name: later[name] for name in ("open", "high", "low", "close", "volume", "funding_rate")}
        )
        table.insert(0, "time", pd.to_datetime(later["open_ns"], utc=True))
        files.append(scratch / f"{candles.symbol}-1h.parquet")
        table.to_parquet(files[-1])
    (config := scratch / "config.toml").write_text(REPLAY_CONFIG)
    print(tickpaper("evaluate", "hopfield_patterns", *files))
    print(tickpaper("patterns", *files, "-c", config, "-o", scratch / "patterns.png"))
    instruments = data / "tapes" / "instruments-bybit.json"
    print(
        tickpaper(
            "replay", *files, "-c", config, "--state-dir", scratch / "state", "--instruments", instruments
        )
    )
    for name, result in json.loads(tickpaper("report", scratch / "state", "--json"))["strategies"].items():
        print(f"{name}: {result['verdict']}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--only-candles", action="store_true", help="leave out the generated samples")
    arguments = parser.parse_args()
    if arguments.only_candles and not arguments.data:
        parser.error("--only-candles needs DATA")
    if not arguments.only_candles:
        accuracy_tables()
        stability_table()
        rejection_tables()
        speed_table()
    if arguments.data:
        with tempfile.TemporaryDirectory() as scratch:
            real_candles(arguments.data, Path(scratch))


if __name__ == "__main__":
    main()
