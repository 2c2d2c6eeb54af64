"""The `aclrun` command. Each command imports what it needs, so that help and checks start quickly."""

import gc
import io
import os
import sys
from itertools import pairwise

_COMMON_OPTIONS = ("--help", "-h", "--version")


def main() -> None:
    try:
        _run()
    except KeyboardInterrupt:
        # Typer does the same, once it has been imported.
        sys.exit(130)


def _run() -> None:
    # Imports make many objects and no garbage, and collecting among them only slows the start.
    gc.set_threshold(200_000)
    from ..core.errors import AclrunError, DeviceError, NoDeviceError, WorkloadError
    from ..workers.turns import rest_idle_threads
    from .commands import app

    rest_idle_threads()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    words = sys.argv[1:]
    commands = [command.name or "" for command in app.registered_commands]
    try:
        if _runs_the_folder_compare(words):
            words.insert(0, "run")
        elif words and words[0] not in (*commands, *_COMMON_OPTIONS):
            _refuse_misspelt_command(words[0], commands)
            words.insert(0, "run")
        app(words, prog_name="aclrun")
    except AclrunError as error:
        from ..report.terminal import say_lines

        say_lines(str(error) if isinstance(error, WorkloadError) else f"aclrun: {error}", error=True)
        sys.exit(3 if isinstance(error, NoDeviceError) else 1 if isinstance(error, DeviceError) else 2)
    finally:
        # Likewise for the last collection.
        gc.freeze()


def _runs_the_folder_compare(words: list[str]) -> bool:
    """`aclrun compare` meant that path before it was a command, and still does unless two files follow."""
    if (
        words[:1] != ["compare"]
        or not os.path.lexists("compare")
        or any(word.partition("=")[0] in ("--help", "-h", "--tolerance") for word in words)
    ):
        return False
    import typer.main

    from .commands import app

    commands = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    takes_a_value = {
        name for each in commands["run"].params if not getattr(each, "is_flag", True) for name in each.opts
    }
    paths = [word for before, word in pairwise(words) if not word.startswith("-") and before not in takes_a_value]
    return len(paths) != 2 or any(map(os.path.isdir, paths))


def _refuse_misspelt_command(word: str, commands: list[str]) -> None:
    from ..core.errors import UsageError, suggestion

    if word.isalpha() and not os.path.lexists(word):
        raise UsageError(f"no command, file or directory is called '{word}'{suggestion(word, commands)}")
