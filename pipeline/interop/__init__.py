"""Other tools' formats: ONNX in, C out."""
