//! Makes the files that the tests and examples read: a real model, and ONNX Runtime's outputs for it.

use anyhow::Result;

use crate::process::{Run, root};
use crate::python::{Python, REQUIREMENTS};
use crate::stamp;

const SCRIPT: &str = "tools/minilm_reference.py";

/// Everything that decides what the fixtures hold: the script, the modules it imports and the pins.
const SOURCES: [&str; 4] = [SCRIPT, "tools/minilm.py", "tools/oracle.py", REQUIREMENTS];

pub(crate) fn ensure(python: &Python) -> Result<()> {
    let folder = root().join("target/fixtures/minilm");
    let sources = SOURCES.map(|source| root().join(source));
    stamp::refresh(&folder, &sources, || python.script(SCRIPT).arg(&folder).run())
}
