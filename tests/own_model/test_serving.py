import numpy as np

from tickpaper.serving import load_model, try_inference
from tickpaper_strategies.onnx_classifier.strategy import STARTER


def test_an_error_of_onnxruntime_is_reported_and_the_next_inference_works():
    model, heard = load_model(STARTER), []
    (port,) = model.inputs

    def infer(width):
        return model.session.run(None, {port.name: np.zeros((1, width), np.float32)})[0]

    def report(cause, detail):
        heard.append((cause, detail))

    assert try_inference(report, lambda: infer(5)) is None
    assert try_inference(report, lambda: infer(port.shape[1])).shape == (1, 3)
    [(cause, detail)] = heard
    assert cause == "inference_failed" and "invalid dimensions" in detail
