"""Small ONNX graphs written by hand, and recordings as the daemon leaves them."""

import numpy as np
from onnx import helper, numpy_helper

from tickpaper import events
from tickpaper.bybit.instruments import Catalogue
from tickpaper.serving.contract import METADATA_KEY, encode_contract
from tickpaper.storage.schema.tape import encode_record
from tickpaper.storage.tape import TapeWriter

# Nothing listens on port 9, so a test that reaches for the network fails without leaving the machine.
OFFLINE = '[feed]\nws_url = "ws://127.0.0.1:9"\nrest_url = "http://127.0.0.1:9"\n'


def linear_model(
    path, shape=(1, 12), dtype=np.float32, classes=3, before=None, last="Softmax", contract=None
):
    """Buys when its first input is high, and sells when it is low. `before` is applied to the input."""
    weights = np.zeros((int(np.prod(shape[1:])), classes), dtype)
    weights[0, 0], weights[0, -1] = -2, 2
    nodes = [
        helper.make_node(before or "Identity", ["any name"], ["changed"]),
        helper.make_node("Flatten", ["changed"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["scores"]),
        helper.make_node(last, ["scores"], ["out"]),
    ]
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("any name", kind, shape)],
        [helper.make_tensor_value_info("out", kind, [shape[0], classes])],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    if contract:
        text = contract if isinstance(contract, str) else encode_contract(contract)
        helper.set_model_props(model, {METADATA_KEY: text})
    path.write_bytes(model.SerializeToString())
    return path


def record(state_dir, market, seconds):
    """A state folder with a tape of this generated market, which carries its instruments."""
    state_dir.mkdir()
    instruments = Catalogue(market.instruments_reply()["result"]["list"], "").instruments.values()
    first = encode_record(events.Instruments(market.start_ns, tuple(instruments)))
    writer = TapeWriter(state_dir / "tape", 0, market.start_ns)
    writer.append([b"%d %s\n" % row for row in ((market.start_ns, first), *market.frames(seconds))])
    writer.close()
    return state_dir
