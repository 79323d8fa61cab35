"""Any ONNX classifier of the book's next move, and trainers for two of them."""

from tickpaper_strategies.onnx_classifier.strategy import OnnxClassifier

__all__ = ["OnnxClassifier"]
