"""Running trained models, without torch.

A strategy loads its model in `setup`, and binds it once:

    model = load_model(self.params.model)
    contract = model.require("my_kind", feature_version=1, known_features=MY_FEATURES)
    self.trained_on = contract.trained_on
    self.call = model.bind()

Each decision then fills `self.call.inputs[0][...]`, calls `self.call.run()` and reads `self.call.outputs[0]`.
A run that raises is passed to `self.report("inference_failed", str(error))`, and does not trade.
"""

from tickpaper.serving.contract import Card, Contract, Metrics, Scores
from tickpaper.serving.model import Call, Model, Port, load_model

__all__ = ["Call", "Card", "Contract", "Metrics", "Model", "Port", "Scores", "load_model"]
