"""What users give as `file.py:function`. Each notes its calls in the folder that FITS names."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def linear(weights):
    weights = numpy_helper.from_array(np.array(weights, np.float32).reshape(-1, 1), "weights")
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["inputs", "weights"], ["return_bps"])],
        "linear",
        [helper.make_tensor_value_info("inputs", TensorProto.FLOAT, [None, weights.dims[0]])],
        [helper.make_tensor_value_info("return_bps", TensorProto.FLOAT, [None, 1])],
        [weights],
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8
    ).SerializeToString()


def least_squares(table):
    inputs = table.drop(columns=["time_ns", "symbol", "return_bps"])
    return linear(np.linalg.lstsq(inputs, table.return_bps)[0])


def _calls(name):
    """This one included."""
    with Path(os.environ["FITS"], name).open("a+") as file:
        print(json.dumps({"pid": os.getpid(), "nice": os.nice(0)}), file=file)
        file.seek(0)
        return len(file.readlines())


def keeping_its_tables(table):
    table.to_pickle(Path(os.environ["FITS"], f"table-{_calls('keeping')}.pickle"))
    return least_squares(table)


def going_wrong(table):
    """Well at first, then in each way in turn, and then well again."""
    match _calls("going_wrong"):
        case 2:
            raise ValueError("no good")
        case 3:
            return "model.onnx"
        case 4:
            return b"not a model"
        case 5:
            return linear([1, 2, 3])
        case 6:
            return linear([np.nan])
        case 7:
            np.ones(10**10)
        case 8:
            os.kill(os.getpid(), signal.SIGKILL)
    return least_squares(table)


def long_unless_told(table):
    """Always long. While a file `hang` or `fail` is there, it does that."""
    print("a line that is not JSON")
    if Path(os.environ["FITS"], "hang").exists():
        _calls("hanging")
        time.sleep(600)
    if Path(os.environ["FITS"], "fail").exists():
        raise ValueError("told to fail")
    return linear([1 + np.ptp(table.time_ns) / 1e12])
