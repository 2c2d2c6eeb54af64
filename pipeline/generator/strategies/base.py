"""What a strategy is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ...core.computation import Computation, Contraction
from ...core.device import DeviceInfo
from ..program import Launch


@dataclass(frozen=True)
class Strategy(ABC):
    """An instance is the strategy with one legal configuration, held in its fields."""

    name: ClassVar[str]
    rounds_operands: ClassVar[bool] = False
    """It rounds computed f16 operands to f16, where others keep them in f32."""

    @classmethod
    def runs_on(cls, device: DeviceInfo) -> bool:
        return True

    @classmethod
    def objection(cls, problem: Contraction) -> str | None:
        """Why it serves this product on no device, for a workload that asks for it by name."""
        return None

    @classmethod
    @abstractmethod
    def candidates(cls, computation: Computation, device: DeviceInfo) -> Sequence[Self]:
        """The legal configurations, the most promising first; none if it does not serve the computation."""

    def longest_chain(self, computation: Any) -> int | None:
        """The most additions that any term of a sum goes through, if that is fewer than there are terms."""
        return None

    @abstractmethod
    def launches(self, computation: Any, device: DeviceInfo, entry: str) -> list[Launch]:
        """`computation` is of the form that `candidates` accepted."""


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return ceil_div(count, unit) * unit


def evened(count: int, most: int) -> int:
    """The smallest size that cuts `count` into no more parts than `most` does."""
    return ceil_div(count, ceil_div(count, most))


def power_of_two_below(limit: int) -> int:
    """The largest power of two up to `limit`, and at least 1."""
    return 1 << max(limit, 1).bit_length() - 1


def power_of_two_above(count: int) -> int:
    return 1 << (count - 1).bit_length()
