//! Makes the files that the tests and examples read: models, and ONNX Runtime's outputs for them.

use anyhow::Result;

use crate::process::{Run, root};
use crate::python::{Python, REQUIREMENTS};
use crate::stamp;

/// Each fixture's folder, the script that fills it, and the modules that only that script imports.
const FIXTURES: [(&str, &str, &[&str]); 5] = [
    ("decoders", "tools/tiny_decoders.py", &[]),
    ("exports", "tools/tiny_exports.py", &[]),
    ("language_models", "tools/tiny_language_models.py", &[]),
    ("minilm", "tools/minilm_reference.py", &["tools/minilm.py"]),
    (
        "contrib",
        "tools/contrib_cases.py",
        &[
            "tools/contrib/attention.py",
            "tools/contrib/block_sparse.py",
            "tools/contrib/caches.py",
            "tools/contrib/case.py",
            "tools/contrib/disputed.py",
            "tools/contrib/experts.py",
            "tools/contrib/fused.py",
            "tools/contrib/gates.py",
            "tools/contrib/general.py",
            "tools/contrib/images.py",
            "tools/contrib/ngrams.py",
            "tools/contrib/positions.py",
            "tools/contrib/quantised.py",
            "tools/contrib/recurrent.py",
            "tools/contrib/stateful.py",
        ],
    ),
];

pub(crate) fn ensure(python: &Python) -> Result<()> {
    for (name, script, modules) in FIXTURES {
        let folder = root().join("target/fixtures").join(name);
        let sources = [&[script, "tools/oracle.py", REQUIREMENTS], modules].concat();
        let sources: Vec<_> = sources
            .into_iter()
            .map(|source| root().join(source))
            .collect();
        stamp::refresh(&folder, &sources, || {
            python.script(script).arg(&folder).run()
        })?;
    }
    Ok(())
}
