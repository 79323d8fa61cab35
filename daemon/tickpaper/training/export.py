"""From torch to an ONNX graph that is known to compute the same. Imports torch and onnx."""

import copy
import logging
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from tickpaper.arrays import Array
from tickpaper.errors import TickpaperError
from tickpaper.serving import Model
from tickpaper.training.stamping import with_contract

__all__ = ["check_equal", "export_onnx", "with_contract"]

CHECKED_ROWS = 256


def export_onnx(
    network: torch.nn.Module,
    inputs: Mapping[str, Array],
    outputs: Sequence[str],
    batched: bool = True,
    tolerance: float = 1e-4,
) -> bytes:
    """The graph of `network(*inputs)`, which returns a tensor for each name in `outputs`.

    `inputs` holds real rows, two or more, along the first axis; floats become float32. On those, ONNX must
    equal torch within `tolerance`, absolute plus relative, both in a batch and for one row alone.
    Without `batched` the graph takes exactly one row, which exports more surely and runs a little faster.
    """
    network = copy.deepcopy(network).cpu().eval()
    arrays = [
        np.array(x[:CHECKED_ROWS], np.float32 if x.dtype.kind == "f" else None) for x in inputs.values()
    ]
    rows = tuple(torch.from_numpy(array) for array in arrays)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        batch = torch.export.Dim("batch")
        program = torch.onnx.export(
            network,
            rows if batched else tuple(values[:1].clone() for values in rows),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=tuple({0: batch} for _ in rows) if batched else None,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # its stack traces name the trainer's folders
    graph: bytes = program.model_proto.SerializeToString()
    for count in (CHECKED_ROWS, 1):
        check_equal(network, Model(graph), [array[:count] for array in arrays], tolerance)
    return graph


def check_equal(network: torch.nn.Module, model: Model, arrays: Sequence[Array], tolerance: float) -> None:
    with torch.no_grad():
        wanted = network(*map(torch.from_numpy, arrays))
    wanted = [wanted] if isinstance(wanted, torch.Tensor) else wanted
    for port, ours, theirs in zip(model.outputs, wanted, model.run_rows(*arrays), strict=True):
        if ours.shape != theirs.shape:
            gap = f"its shape is {list(theirs.shape)}, not {list(ours.shape)}"
        elif not np.allclose(theirs, ours.numpy(), tolerance, tolerance):
            gap = f"by up to {np.abs(theirs.astype(float) - ours.numpy()).max():.3g}"
        else:
            continue
        raise TickpaperError(
            f"the ONNX output {port.name!r} differs from torch's: {gap}; nothing was written"
        )
