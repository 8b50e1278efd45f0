"""The fixtures of the tests that `cargo xtask python` runs."""

import pytest

import kernscope


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return kernscope.shared_device(request.param)


@pytest.fixture
def gpu():
    return kernscope.shared_device("gpu")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the peaks that the tests measure out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

        # Mesa's drivers complain on stderr where this is unset.
        patch.setenv("XDG_RUNTIME_DIR", str(tmp_path_factory.mktemp("runtime")))
        yield
