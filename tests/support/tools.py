"""Programs and packages that some tests need."""

import importlib
import os
import shutil

import pytest


def missing(what):
    """CI installs them all, so there a skip would hide something."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"this needs {what}")
    pytest.skip(f"this needs {what}", allow_module_level=True)


def module(name):
    """One that comes with an extra."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        missing(name)


def tool(name):
    return shutil.which(name) or missing(name)
