"""What both flows' evaluations share."""

import math

import numpy as np

from tickpaper import Array
from tickpaper.serving import Model

# A served flow holds every stage of every row at once, so small blocks stay in the cache.
ROWS_PER_RUN = 256


def run_blocks(model: Model, output: str, *inputs: Array) -> Array:
    blocks = [
        model.run(*(rows[start : start + ROWS_PER_RUN] for rows in inputs), outputs=[output])[0]
        for start in range(0, len(inputs[0]), ROWS_PER_RUN)
    ]
    return np.concatenate(blocks).astype(float)


def density_metrics(log_density: Array, dimensions: int) -> dict[str, float | None]:
    nll = -float(log_density.mean())
    return {"nll": nll, "bits_per_dimension": nll / dimensions / math.log(2)}
