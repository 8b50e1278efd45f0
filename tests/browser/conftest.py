"""The fixtures of the tests that `cargo xtask browser` runs, with the paths of its programs in variables."""

import json
import os
import subprocess

import pytest

import chromium
import devtools
from viewer import DESKTOP, PHONE, Viewer


@pytest.fixture(scope="session")
def browser():
    with chromium.headless() as browser:
        yield browser


@pytest.fixture(scope="session")
def tab(browser):
    """One for all tests, since opening another takes longer than most of them do."""
    return Viewer(browser.new_page(offline=True))


@pytest.fixture(scope="session")
def touch_tab(browser):
    return Viewer(browser.new_page(offline=True, has_touch=True, is_mobile=True))


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def width(request):
    return request.param


@pytest.fixture
def render(tmp_path):
    def render(kind, data):
        path = tmp_path / (f"{kind}.json" if kind == "trace" else f"{kind}.html")
        command = [os.environ["RENDER"], kind]
        written = subprocess.run(command, input=json.dumps(data).encode(), stdout=subprocess.PIPE, check=True)
        path.write_bytes(written.stdout)
        return path

    return render


@pytest.fixture
def show(tab, touch_tab, render):
    """Opens a file, or the page of some data. Any error in a script and any request fail the test."""

    def show(source, touch=False, **settings):
        if isinstance(source, list):
            source = render("diff", source)
        elif isinstance(source, dict):
            source = render("debug" if "findings" in source else "profile", source)
        return (touch_tab if touch else tab).open(source, **settings)

    yield show
    assert tab.take_faults() + touch_tab.take_faults() == []


@pytest.fixture(scope="session")
def read(browser):
    """Gives the tracks of a trace file."""
    page = browser.new_page()
    return lambda path: devtools.tracks(page, path)
