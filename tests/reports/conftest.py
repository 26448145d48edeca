import shutil

import pytest


@pytest.fixture
def chromium():
    path = shutil.which("chromium")
    assert path, "install chromium to run this check"
    return path
