"""The operator tables, for the terminal and for the docs: `python -m aclrun.report.operators`."""

import json
from collections import defaultdict

from ..ops import OPERATORS
from ..ops.base import Attribute, Operator
from .terminal import say, table


def _dtype_rows(operator: Operator) -> list[str]:
    results = defaultdict(list)
    for row in operator.table:
        results[", ".join(row.operands)].append(row.result.value)
    return [f"{operands} -> {' or '.join(each)}" for operands, each in results.items()]


def _layouts(operator: Operator) -> str:
    return ", ".join(["unlabelled", *operator.layouts])


def _attribute_row(attribute: Attribute) -> list[str]:
    kind = ", ".join(dict.fromkeys(map(str, attribute.words.values()))) if attribute.words else attribute.type
    default = "" if attribute.default is None else json.dumps(attribute.default).strip('"')
    return [attribute.name, kind, "required" if attribute.required else default, attribute.summary]


def print_operators() -> None:
    rows = [
        [
            name,
            ", ".join(operator.operands),
            " | ".join(_dtype_rows(operator)) if name != "cast" else "any -> any",
        ]
        for name, operator in OPERATORS.items()
    ]
    table([["op", "in", "dtypes"], *rows])
    say("\nLabelled operands must share their layout, nhwc or nchw. `aclrun ops OP` shows one operator in full.")


def print_operator(operator: Operator) -> None:
    say((f"{operator.name}({', '.join(operator.operands)})", "bold"), f"\n{operator.summary}\n")
    table([["dtypes"], *([row] for row in _dtype_rows(operator))])
    say(("\nlayouts\n", "dim"), _layouts(operator))
    for title, entries in (("attribute", operator.attributes), ("setting", operator.settings)):
        if entries:
            say()
            table([[title, "takes", "default", "meaning"], *map(_attribute_row, entries)])


def markdown() -> str:
    lines = ["# Operators", "", "Generated from the operator tables; `aclrun ops` prints the same."]
    for operator in OPERATORS.values():
        lines += ["", f"## {operator.name}", "", operator.summary.replace("*", "\\*"), ""]
        lines.append(f"- in: {', '.join(f'`{name}`' for name in operator.operands)}")
        lines.append(f"- dtypes: {'; '.join(f'`{row}`' for row in _dtype_rows(operator))}")
        lines.append(f"- layouts: {_layouts(operator)}")
        for title, entries in (("attribute", operator.attributes), ("setting", operator.settings)):
            if entries:
                lines += ["", f"| {title} | takes | default | meaning |", "|---|---|---|---|"]
                lines += [f"| {' | '.join(_attribute_row(entry))} |" for entry in entries]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(markdown(), end="")
