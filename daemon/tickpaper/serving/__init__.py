"""Running trained models, without torch.

A strategy loads its model in `setup`, and binds it once:

    model = load_model(self.params.model)
    contract = model.require("my_kind", feature_version=1, known_features=MY_FEATURES)
    self.trained_on = contract.trained_on
    self.call = model.bind()

Each decision then fills `self.call.inputs[0][...]`, calls `self.call.run()` and reads `self.call.outputs[0]`.
It does so through `try_inference`, so that a run that fails is reported and the strategy goes on.
"""

from tickpaper.serving.contract import Card, Contract, Metrics, Predicts, Scores
from tickpaper.serving.inference import try_inference
from tickpaper.serving.model import Call, Model, Port, load_model, read_json_text

__all__ = [
    "Call",
    "Card",
    "Contract",
    "Metrics",
    "Model",
    "Port",
    "Predicts",
    "Scores",
    "load_model",
    "read_json_text",
    "try_inference",
]
