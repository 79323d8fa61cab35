"""Each writes a model of three inputs as ONNX, and returns the library's own way to predict."""

import numpy as np


def labels_for(moves, predicts):
    if predicts == "return_bps":
        return moves
    return (moves > 0).astype(int) if predicts == "up_probability" else np.sign(moves.round()).astype(int) + 1


def answers_of(model, predicts):
    return model.predict if predicts == "return_bps" else model.predict_proba


def xgboost(path, rows, moves, predicts):
    import xgboost
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    kind = xgboost.XGBRegressor if predicts == "return_bps" else xgboost.XGBClassifier
    model = kind(n_estimators=8, max_depth=3, n_jobs=1).fit(rows, labels_for(moves, predicts))
    path.write_bytes(
        convert_xgboost(model, initial_types=[("x", FloatTensorType([None, 3]))]).SerializeToString()
    )
    return answers_of(model, predicts)


def lightgbm(path, rows, moves, predicts):
    import lightgbm
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    kind = lightgbm.LGBMRegressor if predicts == "return_bps" else lightgbm.LGBMClassifier
    model = kind(n_estimators=15, n_jobs=1, verbose=-1).fit(rows, labels_for(moves, predicts))
    path.write_bytes(
        convert_lightgbm(model, initial_types=[("x", FloatTensorType([None, 3]))]).SerializeToString()
    )
    return answers_of(model, predicts)


def sklearn(path, rows, moves, predicts):
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), Ridge() if predicts == "return_bps" else LogisticRegression())
    model.fit(rows, labels_for(moves, predicts))
    path.write_bytes(to_onnx(model, rows[:1]).SerializeToString())
    return answers_of(model, predicts)


def torch_gru(path, rows, moves, predicts):
    import torch

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.head = torch.nn.GRU(3, 8, batch_first=True), torch.nn.Linear(8, 1)

        def forward(self, rows):
            score = 10 * self.head(self.gru(rows)[0][:, -1])[:, 0]
            return score if predicts == "return_bps" else torch.sigmoid(score)

    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = Network().eval()
    torch.onnx.export(network, (torch.tensor(rows[:1]),), path, dynamo=False)

    def predict(given):
        found = network(torch.tensor(given)).detach().numpy()
        return found if predicts == "return_bps" else np.column_stack([1 - found, found])

    return predict


def depending_on_all(rows):
    """Made-up moves. What is learned does not matter, so long as every input counts."""
    return ((rows - rows.mean(0)) / rows.std(0)).reshape(len(rows), -1).sum(1)


def in_windows(rows, window):
    if window == 1:
        return rows
    return np.lib.stride_tricks.sliding_window_view(rows, window, 0).transpose(0, 2, 1).copy()
