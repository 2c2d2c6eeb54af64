"""The settings m0, n0 and k0, which ask for the portable tile kernel."""

from ..core.computation import TileRequest
from ..core.errors import Code, Refusal
from ..core.packing import VECTOR_SIZES
from .base import Attribute, Call

_MOST_ROWS = 256
"""Far past any device's registers, and still small enough to build."""

SETTINGS = (
    Attribute("m0", f"Rows per work item: 1 to {_MOST_ROWS} once cut down to M; with adj_lhs, as n0.", "integer"),
    Attribute("n0", "Columns per work item: 1, 2, 3, 4, 8 or 16.", "integer"),
    Attribute("k0", "Terms per step of the loop: 1, 2, 3, 4, 8 or 16.", "integer"),
)


def requested_tile(call: Call, rows: int) -> TileRequest | None:
    given = {name: value for name, value in call.settings.items() if value is not None}
    for name, value in given.items():
        if name == "m0" and not call.attributes.get("adj_lhs"):
            if not 1 <= min(value, rows) <= _MOST_ROWS:
                raise Refusal(Code.SETTING, f"m0 is {value}, and must be from 1 to {_MOST_ROWS}", "settings", name)
        elif value not in VECTOR_SIZES:
            valid = f"one of {list(VECTOR_SIZES)}" + " with adj_lhs" * (name == "m0")
            raise Refusal(Code.SETTING, f"{name} is {value}, and must be {valid}", "settings", name)
    for operand, block in zip(call.operands, ("m0", "n0"), strict=False):
        for name, packed in ((block, operand.packing.block), ("k0", operand.packing.k0)) if operand.packing else ():
            if given.get(name, packed) != packed:
                message = f"{name} is {given[name]}, and {operand} is packed with {name} = {packed}"
                raise Refusal(Code.SETTING, message, "settings", name)
    if given.get("m0", 0) > _MOST_ROWS:
        given["m0"] = rows
    return TileRequest(**given) if given else None
