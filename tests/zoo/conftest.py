"""The package's tests that need PyTorch or large downloads. `cargo xtask zoo python` runs them."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--device", action="append", help="cpu or gpu; it can be repeated (both)")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", metafunc.config.getoption("device") or ["cpu", "gpu"])


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the peaks that the tests measure out of the user's own cache, and the Hub's models in it."""
    from huggingface_hub import constants

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
