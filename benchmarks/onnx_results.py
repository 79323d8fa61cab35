"""Train the book classifiers on one date, and score and trade them on a later one.

Usage: python benchmarks/onnx_results.py DATA_FOLDER
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from tickpaper import notebook
from tickpaper.training import Job, workflow

TRAINED_ON = "binance-btcusdt-2023-04-04"
TESTED_ON = ("binance-btcusdt-2024-08-08", "binance-ethusdt-2024-08-08")
COLUMNS = ("model", "horizon", "tested on", "log loss", "class prior", "imbalance", "rows that signal")
COLUMNS += ("gross bps per signal", "fills", "net PnL, USDT")


def measure(model: Path, tape: Path) -> list[str]:
    scores = workflow.evaluate(str(model), Job([tape])).scores
    config = {"strategies": {"model": {"kind": "onnx", "model": model}}}
    traded = notebook.replay(tape, config, instruments=tape.with_name("instruments-other-venues.json"))
    gross = scores.model["gross_bps_per_signal"]
    return [
        *(f"{metrics['log_loss']:.3f}" for metrics in (scores.model, *scores.baselines.values())),
        f"{scores.model['signal_share']:.1%}",
        "-" if gross is None else f"{gross:.2f}",
        str(len(traded.fills)),
        f"{traded.accounts.net_pnl.sum():.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    tapes = parser.parse_args().data / "tapes"
    print("|", " | ".join(COLUMNS), "|")
    print("|" + "---|" * len(COLUMNS))
    with TemporaryDirectory() as folder:
        model = Path(folder) / "model.onnx"
        for kind in ("mlp", "lob_cnn"):
            for horizon_s in (1, 3):
                workflow.train(kind, Job([tapes / f"{TRAINED_ON}.tape.gz"]), {"horizon_s": horizon_s}, model)
                for name in TESTED_ON:
                    cells = [kind, f"{horizon_s} s", name.split("-")[1].upper()]
                    print("|", " | ".join(cells + measure(model, tapes / f"{name}.tape.gz")), "|")


if __name__ == "__main__":
    main()
