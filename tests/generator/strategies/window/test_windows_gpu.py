"""Windows and views on a real GPU, with each of their settings."""

import pytest

from tests.support.products import forcing
from tests.support.running import verified
from tests.support.windows import IN_WORDS, VIEWS, WINDOWS, check_special_pixels, settings_for

pytestmark = pytest.mark.gpu

CASES = WINDOWS | IN_WORDS | VIEWS


@pytest.mark.parametrize("name", CASES)
def test_every_setting(gpu, name):
    for settings in settings_for(CASES[name], gpu.info):
        verified(CASES[name], gpu, choose=forcing(settings))


def test_nan_and_infinity(gpu):
    check_special_pixels(gpu)
