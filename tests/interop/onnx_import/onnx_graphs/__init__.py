"""Random ONNX graphs around each rewrite and converter, whose imports must give ONNX Runtime's results."""
