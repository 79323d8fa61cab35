"""Gradient-boosted trees, by LightGBM. The `onnx` strategy serves them."""
