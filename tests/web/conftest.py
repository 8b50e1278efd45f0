"""The fixtures of the tests that `cargo xtask web-test` runs on target/web/."""

import pytest

import chromium
from tab import TWO_OUTPUTS, Site, Tab


def pytest_addoption(parser):
    parser.addoption("--whole-suite", action="store_true", help="run all of ONNX's node cases, not a sample")


@pytest.fixture(scope="session")
def browser():
    with chromium.headless(webgpu=True) as browser:
        yield browser


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    with Site.serving(tmp_path_factory.mktemp("served")) as site:
        yield site


@pytest.fixture(scope="session")
def model(site):
    return site.add_model(TWO_OUTPUTS)


@pytest.fixture(scope="session")
def shared_tab(browser, site):
    return Tab(browser.new_page(), site)


@pytest.fixture
def tab(shared_tab):
    """One for all tests that leave the device alive. An uncaught error or a warning fails the test."""
    yield shared_tab
    assert shared_tab.take_faults() == []


@pytest.fixture
def new_tab(browser, site):
    """Opens a tab of its own, in which `script` has run before the package is loaded."""
    pages = []

    def open_tab(script=""):
        pages.append(browser.new_page())
        pages[-1].add_init_script(script)
        return Tab(pages[-1], site)

    yield open_tab
    for page in pages:
        page.close()
