"""Programs that some tests need."""

import os
import shutil

import pytest


def missing(what):
    """CI installs them all, so there a skip would hide something."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"this needs {what}")


def tool(name):
    return shutil.which(name) or missing(name)
