"""Programs, scripts and C callers that were written for a release still fit."""

import re

from tests.released.samples import V1, lost, stored
from tests.released.surface import command_surface, python_surface
from tests.support.exports import command


def newly_required(released, today):
    """Parameters and flags that an old call lacks."""
    for name, now in today.items():
        if isinstance(now, dict):
            yield from newly_required(released[name], now) if name in released else ()
        elif name not in released and now.endswith("required"):
            yield name


def declarations(header):
    """Enumerators with their values, members by their position, and the rest by their text."""
    text = " ".join(re.sub(r'/\*.*?\*/|^#[^\n]*|extern "C" \{', "", header, flags=re.DOTALL | re.MULTILINE).split())
    found, braced = {}, r"typedef (enum|struct) \{(.*?)\} (\w+);"
    for kind, body, name in re.findall(braced, text):
        if kind == "struct":
            found[name] = dict(enumerate(member.strip() for member in body.split(";")[:-1]))
            continue
        found[name], value = {}, -1
        for word, given in re.findall(r"(\w+)(?: = (\d+))?", body):
            found[name][word] = value = int(given or value + 1)
    return found | {each.strip(): "declared" for each in re.sub(braced, "", text).split(";")[:-1]}


def test_python_names_signatures_and_fields():
    released, today = stored("surface.json")["python"], python_surface()
    assert not lost(released, today)
    assert not list(newly_required(released, today))


def test_commands_and_their_flags():
    released, today = stored("surface.json")["commands"], command_surface()
    assert not lost(released, today)
    assert not list(newly_required(released, today))


def test_the_exported_header(tmp_path):
    assert command("export", V1 / "suite/passed.yaml", "--target", V1 / "devices/cpu.json", "-o", tmp_path / "c") == 0
    released = declarations((V1 / "model.h").read_text())
    assert released["model_dtype"]["MODEL_S32"] == 5
    assert "void model_destroy(model_instance *instance)" in released
    assert not lost(released, declarations((tmp_path / "c/model.h").read_text()))
