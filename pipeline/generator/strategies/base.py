"""What a strategy is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ...core.device import DeviceInfo
from ...ir.computation import Computation, Contraction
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
