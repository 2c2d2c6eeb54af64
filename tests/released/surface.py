"""What programs and scripts rely on, as data. Run with a release, it gives that release's surface.json."""

import dataclasses
import enum
import inspect
import json

import typer

import aclrun
from aclrun.cli.commands import app
from aclrun.core import results


def _parameters(function):
    """A position is given only where a caller may use it."""
    described = {}
    for position, (name, each) in enumerate(inspect.signature(function).parameters.items()):
        facts = [each.kind.name.lower(), *[str(position)] * (each.kind < each.VAR_POSITIONAL)]
        is_required = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        default = "" if each.default is each.empty else f"= {each.default!r}"
        described[name] = " ".join([*facts, "required" if is_required else default]).strip()
    return described


def _described(thing):
    if inspect.isfunction(thing):
        return _parameters(thing)
    if issubclass(thing, enum.Enum):
        return {member.name: member.value for member in thing}
    if issubclass(thing, Exception):
        return {base.__name__: "base" for base in thing.__mro__[1:-2]}
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    members = {field.name: "attribute" for field in fields}
    for name, member in inspect.getmembers(thing):
        if not name.startswith("_") or name in ("__call__", "__bool__"):
            if inspect.isfunction(member):
                members[name] = _parameters(member)
            elif isinstance(member, property):
                members[name] = "attribute"
    return members


def python_surface():
    in_results = [results.LaunchResult, results.DeviceSummary, results.ErrorMap, results.Code]
    public = {name: getattr(aclrun, name) for name in aclrun.__all__} | {each.__name__: each for each in in_results}
    return {name: _described(thing) for name, thing in public.items()}


def _flags(command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    described = {}
    for each in command.params:
        is_argument = each in arguments
        traits = {"switch": not is_argument and each.is_flag, "many": each.multiple or each.nargs < 0}
        facts = [name for name, holds in (traits | {"required": each.required}).items() if holds]
        names = [f"argument {arguments.index(each) + 1}"] if is_argument else [*each.opts, *each.secondary_opts]
        described |= dict.fromkeys(names, " ".join(facts) or "value")
    return described


def command_surface():
    return {name: _flags(command) for name, command in typer.main.get_command(app).commands.items()}


if __name__ == "__main__":
    print(json.dumps({"python": python_surface(), "commands": command_surface()}, indent=1))
