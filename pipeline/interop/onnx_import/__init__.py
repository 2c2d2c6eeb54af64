"""ONNX models to workloads. It needs the `onnx` extra.

reading -> translation (folding, converters/) -> patterns/ -> precision -> writing, which `conversion` puts together.
"""
