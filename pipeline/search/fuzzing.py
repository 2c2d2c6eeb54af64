"""Makes random valid workloads. It proposes operators from their tables, and the planner says which are valid."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from ..core.dtypes import FLOATS, INTEGERS, DType
from ..core.errors import WorkloadError
from ..core.tensor import Layout, Shape, Tensor
from ..ops import OPERATORS
from ..ops.base import Attribute, Operator, Row
from ..ops.contraction import Contracting
from ..ops.packing import Packer
from ..ops.pointwise import Pointwise
from ..planner.graph import build_graph
from . import draws
from .trials import Trial, Variant

_MOST_ELEMENTS = 2**18
_MOST_MULTIPLICATIONS = 2**26
_ATTEMPTS = 60
_ATTEMPTS_PER_FORM = 15
"""Words and flags are kept for this long, or the forms that are easiest to satisfy would crowd out the rest."""
_POSE_WEIGHTS = {None: 10, "gpu": 3, "small_gpu": 2, "mobile": 3, "avx512": 1, "neon": 1}

Entry = dict[str, Any]


def random_trial(seed: int, number: int, may_pose: bool) -> Trial:
    """The workload depends on `seed` and `number` alone, so it is the same on every device."""
    random = Random(f"{seed}:{number}")
    workload = _Maker(random).workload()
    pose = random.choices(list(_POSE_WEIGHTS), list(_POSE_WEIGHTS.values()))[0]
    choice = random.randrange(10**6) if random.random() < 0.8 else None
    fuse = len(workload["ops"]) > 3 or random.random() < 0.9
    return Trial(f"fuzz-{seed}-{number}", workload, Variant(pose if may_pose else None, choice, fuse))


def _of_kind(kind: type) -> list[Operator]:
    return [operator for operator in OPERATORS.values() if isinstance(operator, kind)]


@dataclass(frozen=True)
class _Draft:
    tensors: dict[str, Entry] = field(default_factory=dict)
    ops: tuple[Entry, ...] = ()
    typed: dict[str, Tensor] = field(default_factory=dict)

    def checked(self, tensors: dict[str, Entry], ops: Sequence[Entry]) -> "_Draft | None":
        """With more tensors and these operators, if that is valid and quick to verify."""
        tensors = self.tensors | tensors
        given = {"tensors": tensors, "ops": list(ops), "outputs": [entry["out"] for entry in ops]}
        try:
            graph = build_graph(Trial("", given).case())
        except WorkloadError:
            return None
        typed = [*graph.inputs, *graph.outputs.values()]
        work = [n.result.size * n.operator.terms(n.call) for n in graph.nodes if isinstance(n.operator, Contracting)]
        if max(tensor.size for tensor in typed) > _MOST_ELEMENTS or sum(work) > _MOST_MULTIPLICATIONS:
            return None
        return _Draft(tensors, tuple(ops), {tensor.name: tensor for tensor in typed})


class _Maker:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._draft = _Draft()
        self._fresh: dict[str, Entry] = {}
        """The tensors that the current proposal declares."""

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def workload(self) -> Entry:
        random = self._random
        others = [operator for operator in OPERATORS.values() if not isinstance(operator, Contracting | Packer)]
        if self._chance(0.6):
            self._add_product()
        elif self._chance(0.1):
            self._add(random.choice(_of_kind(Packer)))
        for _ in range(random.choice((0, 1, 1, 2, 3, 4, 6))):
            self._add(random.choice(self._fitting(others)))
            if self._chance(0.04):
                self._add_product()
        while not self._draft.ops:
            self._add(random.choice(others))
        return self._finished()

    def _finished(self) -> Entry:
        random, draft = self._random, self._draft
        read = {value for entry in draft.ops for value in entry["in"]}
        tensors = {
            name: entry if "uniform" in entry else entry | draws.data(random, entry["shape"], DType(entry["dtype"]))
            for name, entry in draft.tensors.items()
        }
        outputs = [entry["out"] for entry in draft.ops if entry["out"] not in read or self._chance(0.15)]
        return {"seed": random.randrange(1000), "tensors": tensors, "ops": list(draft.ops), "outputs": outputs}

    def _latest(self) -> Tensor | None:
        last = self._draft.typed[self._draft.ops[-1]["out"]] if self._draft.ops else None
        return None if last is None or last.packing else last

    def _fitting(self, operators: list[Operator]) -> list[Operator]:
        """Those that can go on from the latest result."""
        if not (latest := self._latest()):
            return operators
        return [each for each in operators if any(row.operands[0] is latest.dtype for row in each.table)] or operators

    def _add_product(self) -> None:
        operators = self._fitting(_of_kind(Contracting))
        (operator,) = self._random.choices(operators, [len(each.table) for each in operators])
        if not self._add(operator):
            return
        for position in range(len(operator.operands)):
            if self._chance(0.15):
                self._insert_before(position, _of_kind(Pointwise))
            if position < len(operator.packed_sides) and self._chance((0.12, 0.3)[position]):
                self._insert_before(position, _of_kind(Packer))

    def _add(self, operator: Operator) -> bool:
        for attempt in range(_ATTEMPTS):
            if attempt % _ATTEMPTS_PER_FORM == 0:
                first, row = self._first_operand(operator)
                form = self._form(operator, row)
            self._fresh = {}
            shape = first.shape if first else self._first_shape(operator)
            names = [first.name if first else self._declare(shape, row.operands[0])]
            entry = self._proposal(operator, row, form, names, shape)
            if draft := self._draft.checked(self._fresh, [*self._draft.ops, entry]):
                self._draft = draft
                self._enrich(operator, len(draft.ops) - 1, shape)
                return True
        return False

    def _insert_before(self, position: int, operators: list[Operator]) -> None:
        """Sends an operand of the last operator through another one first."""
        *earlier, last = self._draft.ops
        operand = self._draft.typed[last["in"][position]]
        kept = [
            (each, row) for each in operators for row in each.table if row.operands[0] is row.result is operand.dtype
        ]
        for attempt in range(_ATTEMPTS):
            if attempt % _ATTEMPTS_PER_FORM == 0:
                # Those with more attributes have more to get wrong.
                ((operator, row),) = self._random.choices(kept, [1 + len(each.attributes) for each, _ in kept])
                form = self._form(operator, row)
            self._fresh = {}
            entry = self._proposal(operator, row, form, [operand.name], operand.shape)
            operands = [entry["out"] if at == position else name for at, name in enumerate(last["in"])]
            if draft := self._draft.checked(self._fresh, [*earlier, entry, last | {"in": operands}]):
                self._draft = draft
                self._enrich(operator, len(earlier), operand.shape)
                return

    def _first_operand(self, operator: Operator) -> tuple[Tensor | None, Row]:
        """An existing tensor, or None for a new one, and a row of the table that takes it."""
        random = self._random
        existing = [tensor for tensor in self._draft.typed.values() if not tensor.packing]
        first = random.choice(existing) if existing and self._chance(0.15) else self._latest()
        if first and (rows := [row for row in operator.table if row.operands[0] is first.dtype]):
            return first, random.choice(rows)
        weights = [3 if row.result.is_float else 1 for row in operator.table]
        return None, random.choices(operator.table, weights)[0]

    def _first_shape(self, operator: Operator) -> Shape:
        is_matrix = isinstance(operator, Contracting | Packer) and self._chance(0.95)
        return draws.matrices(self._random) if is_matrix else draws.shape(self._random)

    def _form(self, operator: Operator, row: Row) -> Entry:
        """The words and flags, which decide what else an entry needs."""
        chosen = [each for each in operator.attributes if each.words or each.type == "boolean"]
        form = {each.name: draws.value(self._random, each) for each in chosen if self._chance(0.7)}
        return form | ({"to": row.result.value} if any(each.name == "to" for each in chosen) else {})

    def _proposal(self, operator: Operator, row: Row, form: Entry, names: list[Any], shape: Shape) -> Entry:
        names += [self._operand(operator, dtype, shape) for dtype in row.operands[1:]]
        if isinstance(operator, Pointwise) and self._chance(0.3):
            names.reverse()
        entry = {"op": operator.name, "in": names, **form}
        for attribute in _numeric(operator.attributes):
            if attribute.required or self._chance(0.3):
                entry[attribute.name] = self._attribute(attribute, shape)
        return entry | {"out": f"r{len(self._draft.ops)}"}

    def _enrich(self, operator: Operator, position: int, shape: Shape) -> None:
        """Adds attributes and settings one by one, since a whole set drawn at once is seldom valid."""
        settings = _numeric(operator.settings) if self._chance(0.15) else []
        for attribute in (*_numeric(operator.attributes), *settings):
            ops = list(self._draft.ops)
            entry = ops[position]
            if attribute.name in entry or self._chance(0.4):
                continue
            for _ in range(3):
                self._fresh = {}
                change = {attribute.name: self._attribute(attribute, shape)}
                is_setting = attribute in settings
                ops[position] = entry | ({"settings": entry.get("settings", {}) | change} if is_setting else change)
                if draft := self._draft.checked(self._fresh, ops):
                    self._draft = draft
                    break

    def _operand(self, operator: Operator, dtype: DType, beside: Shape) -> str | float:
        random = self._random
        if not isinstance(operator, Pointwise):
            is_matrix = isinstance(operator, Contracting) and self._chance(0.9 if len(beside) < 4 else 0.5)
            return self._declare((draws.multiplying if is_matrix else draws.related)(random, beside), dtype, 0.4)
        existing = [name for name, tensor in self._draft.typed.items() if tensor.dtype is dtype]
        if existing and self._chance(0.3):
            return random.choice(existing)
        if self._chance(0.25):
            return draws.scalar(random, dtype)
        return self._declare(draws.broadcasting(random, beside), dtype, 0.3)

    def _attribute(self, attribute: Attribute, beside: Shape) -> Any:
        random = self._random
        if not (attribute.takes_tensor and self._chance(0.35)):
            return draws.value(random, attribute)
        dtype = random.choice(FLOATS if attribute.type == "number" else INTEGERS)
        per_channel = [(size,) for size in (*beside[-3:], *self._sizes_of_inputs())]
        name = self._declare(random.choice([*per_channel, draws.broadcasting(random, beside)]), dtype, 0.6)
        self._fresh[name] |= draws.parameter_data(random, dtype)
        return name

    def _sizes_of_inputs(self) -> list[int]:
        latest = list((self._draft.tensors | self._fresh).values())[-2:]
        return [size for entry in latest for size in entry["shape"][-2:]]

    def _declare(self, shape: Shape, dtype: DType, const_chance: float = 0.05) -> str:
        name = f"t{len(self._draft.tensors) + len(self._fresh)}"
        entry: Entry = {"shape": list(shape), "dtype": dtype.value}
        if self._chance(const_chance):
            entry["const"] = True
        if len(shape) == 4 and self._chance(0.5):
            entry["layout"] = self._random.choice(list(Layout)).value
        self._fresh[name] = entry
        return name


def _numeric(attributes: Sequence[Attribute]) -> list[Attribute]:
    return [each for each in attributes if not each.words and each.type not in ("boolean", "string")]
