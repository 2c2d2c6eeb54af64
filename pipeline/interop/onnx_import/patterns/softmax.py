"""Finds softmax and its logarithm, spelt out with the maximum subtracted."""

from ..build import softmax
from ..values import Value


def _reduced_axis(value: Value, mode: str, x: Value) -> int | None:
    """The one axis along which the value reduces x."""
    if value.op == "reduce" and value.operands[0] is x and value.attributes["mode"] == mode:
        axes = value.attributes["axes"]
        return int(axes[0]) if len(axes) == 1 else None
    return None


def spelt_out(value: Value) -> Value | None:
    is_log = value.op == "sub" and value.operands[1].op == "log"
    if not (is_log or value.op == "div"):
        return None
    top, total = value.operands[0], value.operands[1].operands[0] if is_log else value.operands[1]
    if total.op != "reduce" or (weights := total.operands[0]).op != "exp":
        return None
    shifted = weights.operands[0]
    if shifted.op != "sub" or top is not (shifted if is_log else weights):
        return None
    x, peak = shifted.operands
    axis = _reduced_axis(peak, "max", x)
    return softmax(is_log, x, axis) if axis is not None and axis == _reduced_axis(total, "sum", weights) else None
