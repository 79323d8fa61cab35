from onnx import TensorProto, helper


def always_long(table):
    row = helper.make_tensor_value_info("row", TensorProto.FLOAT, [None, 1])
    bps = helper.make_tensor_value_info("bps", TensorProto.FLOAT, [None, 1])
    graph = helper.make_graph([helper.make_node("Abs", ["row"], ["bps"])], "long", [row], [bps])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return model.SerializeToString()
