"""A server of the built package and the tests' files, and a tab that runs JavaScript on them."""

import itertools
from contextlib import contextmanager
from pathlib import Path

import onnx
import onnx.parser

import serve

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "target/web"
FIXTURES = ROOT / "target/fixtures"
HEADER = '<ir_version: 10, opset_import: ["": 21]>'


# A small model for the tests that need any.
TWO_OUTPUTS = """g (float[rows, 2] x) => (float[rows, 2] twice, float[rows, 2] negated) {
    twice = Add(x, x)
    negated = Neg(x)
}"""


class Site:
    """Serves target/web/ at `/`, the checkout at `/repo/`, and the files that tests add at `/added/`."""

    def __init__(self, address, added):
        self.address = address
        self.added = added
        self.numbers = itertools.count()

    @classmethod
    @contextmanager
    def serving(cls, added):
        with serve.serving(serve.handler_for({"": PACKAGE, "repo": ROOT, "added": added})) as address:
            yield cls(address, added)

    def new_folder(self):
        folder = self.added / str(next(self.numbers))
        folder.mkdir()
        return folder

    def url(self, path):
        if path.is_relative_to(self.added):
            return f"/added/{path.relative_to(self.added).as_posix()}"
        return f"/repo/{path.relative_to(ROOT).as_posix()}"

    def add(self, name, contents):
        """Serves bytes, and returns their address."""
        path = self.new_folder() / name
        path.write_bytes(contents)
        return self.url(path)

    def add_model(self, graph):
        """Serves a graph in ONNX's text syntax, and returns its address."""
        return self.add("model.onnx", onnx.parser.parse_model(HEADER + graph).SerializeToString())


class Tab:
    def __init__(self, page, site):
        self.page = page
        self.faults = []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self.hear)
        page.goto(f"{site.address}/repo/tests/web/blank.html")

    def hear(self, message):
        is_failed_request = message.text.startswith("Failed to load resource")
        if message.type in ("error", "warning") and not is_failed_request:
            self.faults.append(message.text)

    def take_faults(self):
        faults, self.faults = self.faults, []
        return faults

    def run(self, body, **values):
        """Runs the body of an async function, and returns its result.

        It has the package as `ks`, each of the values by its name, and `failure(promise or function)`, which
        gives the name, the kind and the message of the error.
        """
        return self.page.evaluate(
            f"""async ({{ {", ".join(values)} }}) => {{
                const ks = await import("/kernscope.js");
                const failure = async (work) => {{
                    try {{
                        await (typeof work === "function" ? work() : work);
                    }} catch ({{ name, kind, message }}) {{
                        return {{ name, kind, message }};
                    }}
                    throw new Error("it did not fail");
                }};
                {body}
            }}""",
            values,
        )
