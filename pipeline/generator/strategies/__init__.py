"""The ways to compute a fused group. Each owns a main loop: one template in kernels/.

Each form of computation has a folder, and a vendor's strategies have one inside it. Its modules are found, and are
imported only when a computation needs them, for a faster start.
"""

import pkgutil
from dataclasses import replace
from functools import cache
from importlib import import_module

from ...core.device import DeviceInfo
from ...core.errors import Code, Refusal, Unsupported, suggestion
from ...ir.computation import Attention, Computation, Contraction, Map, Rows, Window
from ..ranges import as_typical
from .base import REGISTERED, Strategy

__all__ = ["Strategy", "asked_for", "candidates", "check_request", "strategy_names"]

_FOLDERS: dict[type[Computation], tuple[str, str]] = {
    Map: ("map", "elementwise kernels"),
    Rows: ("reduce", "softmax, norms and reductions"),
    Window: ("window", "depthwise_conv2d and pooling that is not global"),
    Contraction: ("gemm", "matrix products and convolutions"),
    Attention: ("attention", "attention"),
}


@cache
def _load(package: str, with_vendors: bool) -> None:
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        if not module.ispkg:
            import_module(module.name)
        elif with_vendors:
            _load(module.name, with_vendors)


def _serving(computation: Computation, with_vendors: bool) -> list[type[Strategy]]:
    _load(f"{__name__}.{_FOLDERS[type(computation)][0]}", with_vendors)
    typical = as_typical(computation)
    is_joined = isinstance(computation, Contraction) and computation.is_joined
    found = (
        each
        for each in REGISTERED.values()
        if isinstance(computation, each.form) and (each.takes_joined or not is_joined)
    )
    return sorted(found, key=lambda each: (each.rank(typical), each.name))


def strategy_names() -> list[str]:
    _load(__name__, with_vendors=True)
    return sorted(REGISTERED)


def check_request(computation: Computation) -> None:
    """Refuses a strategy that the workload names, and that serves its computation on no device."""
    if (name := computation.strategy) is None:
        return
    if name not in strategy_names():
        fault = f"no strategy is called '{name}'{suggestion(name, REGISTERED)}"
    elif not isinstance(computation, (form := REGISTERED[name].form)):
        others = ", ".join(each.name for each in _serving(computation, with_vendors=True))
        fault = f"{name} is for {_FOLDERS[form][1]}, and this operator's kernel takes {others}"
    elif (required := asked_for(computation)) != name:
        fault = f"a tile or an image is for {required}, and strategy is {name}"
    elif objection := REGISTERED[name].objection(as_typical(computation)):
        fault = f"{name} {objection}"
    else:
        return
    raise Refusal(Code.SETTING, fault, "settings", "strategy")


def asked_for(computation: Computation) -> str | None:
    """The strategy that the workload asks for, by its name or by what only it does."""
    required = (each.name for each in _serving(computation, with_vendors=False) if each.is_required(computation))
    return next(required, computation.strategy)


def candidates(computation: Computation, device: DeviceInfo) -> list[Strategy]:
    """Every legal strategy and setting, the most promising first."""
    check_request(computation)
    asked, serving = asked_for(computation), _serving(computation, bool(device.matrix_units or device.is_mobile))
    able = [each for each in serving if each.runs_on(device) and asked in (None, each.name)]
    if not able:
        raise Unsupported(f"{device.name} cannot run the strategy {asked}")
    found = [settings for strategy in able for settings in strategy.offers(computation, device)]
    if device.is_mobile:
        # The tuner may still try a desktop GPU's settings, and its records may hold them.
        desktop = replace(device, is_mobile=False, has_local_memory=True)
        others = (
            each for strategy in able if strategy.runs_on(desktop) for each in strategy.offers(computation, desktop)
        )
        found = list(dict.fromkeys([*found, *others]))
    if not found:
        raise Unsupported(
            f"{asked or 'no strategy'} {'cannot serve' if asked else 'serves'} this kernel on {device.name}"
        )
    return found
