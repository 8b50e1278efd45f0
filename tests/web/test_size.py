"""What a page downloads to use the package."""

import gzip
from urllib.parse import urlsplit

from tab import PACKAGE

LIMIT_BYTES = 2_000_000
# The level that servers usually take.
GZIP_LEVEL = 6


def test_the_module_and_its_scripts_are_within_two_megabytes_gzipped(new_tab):
    tab = new_tab()
    paths = set()
    tab.page.on("request", lambda request: paths.add(urlsplit(request.url).path.removeprefix("/")))
    tab.run("await ks.deviceInfo();")
    assert {"kernscope.js", "native.js", "native_bg.wasm"} <= paths
    assert not [path for path in paths if path.startswith("tokenizer-native")]
    total = sum(len(gzip.compress((PACKAGE / path).read_bytes(), GZIP_LEVEL)) for path in paths)
    assert total <= LIMIT_BYTES
