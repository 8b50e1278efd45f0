//! Holds the arrows between the crates, so that each stays usable without those above it.

use serde_json::{Value, json};

use crate::cargo::{self, items, name};

/// Each crate with the siblings right below it. It may also depend on whatever is below those.
const LAYERS: &[(&str, &[&str])] = &[
    ("kernscope-platform", &[]),
    ("kernscope-tensor", &["kernscope-platform"]),
    ("kernscope-profiler", &[]),
    ("kernscope-graph", &["kernscope-tensor"]),
    // A backend reports its lap times in the profiler's types.
    (
        "kernscope-registry",
        &["kernscope-graph", "kernscope-profiler"],
    ),
    ("kernscope-cpu", &["kernscope-registry"]),
    (
        "kernscope-wgpu",
        &["kernscope-registry", "kernscope-profiler"],
    ),
    (
        "kernscope-runtime",
        &["kernscope-registry", "kernscope-cpu", "kernscope-profiler"],
    ),
    ("kernscope-onnx", &["kernscope-graph"]),
    ("kernscope-debug", &["kernscope-runtime"]),
    (
        "kernscope",
        &["kernscope-debug", "kernscope-wgpu", "kernscope-onnx"],
    ),
    (TOKENIZER, &[]),
    (TEXT, &[FACADE, TOKENIZER]),
    (WORKLOAD, &[TEXT]),
    (COMMAND, &[WORKLOAD]),
    ("kernscope-python", &[COMMAND]),
    ("kernscope-web", &[WORKLOAD]),
    ("kernscope-web-tokenizer", &[TOKENIZER]),
    (TESTS, &[TEXT]),
    ("kernscope-onnx-writer", &["kernscope-tensor"]),
    ("xtask", &[]),
];

const PLATFORM: &str = "kernscope-platform";
const FACADE: &str = "kernscope";
const TOKENIZER: &str = "kernscope-tokenizer";
const TEXT: &str = "kernscope-text";
const WORKLOAD: &str = "kernscope-workload";
const TESTS: &str = "kernscope-tests";
const COMMAND: &str = "kernscope-cli";

/// Libraries that only some crates may know, each with those crates.
const CONFINED: &[(&str, &[&str])] = &[
    (
        "wgpu",
        &[
            "kernscope-profiler",
            "kernscope-wgpu",
            FACADE,
            "kernscope-tests",
        ],
    ),
    ("naga", &["kernscope-wgpu"]),
    ("memmap2", &[PLATFORM]),
    ("pollster", &[PLATFORM]),
    ("rayon", &[PLATFORM]),
    ("sysinfo", &[PLATFORM]),
    (
        "prost",
        &["kernscope-onnx", "kernscope-onnx-writer", "kernscope-tests"],
    ),
    // Only an example uses it.
    ("hf-hub", &[]),
    ("pyo3", &["kernscope-python"]),
    ("reqwest", &[WORKLOAD]),
    ("tokenizers", &[TOKENIZER]),
];

fn row(table: &[(&str, &'static [&'static str])], key: &str) -> Option<&'static [&'static str]> {
    table
        .iter()
        .find(|(name, _)| *name == key)
        .map(|(_, crates)| *crates)
}

fn is_below(lower: &str, upper: &str) -> bool {
    row(LAYERS, upper)
        .unwrap_or_default()
        .iter()
        .any(|&next| next == lower || is_below(lower, next))
}

fn may_depend(package: &str, dependency: &str) -> bool {
    match row(LAYERS, dependency) {
        // It is a library too, and so reaches files and the clock through those.
        Some(_) if package == TEXT && [PLATFORM, "kernscope-profiler"].contains(&dependency) => {
            true
        }
        // Whatever the command can do, a user of the library must be able to do too.
        Some(_)
            if is_below(FACADE, package) && is_below(dependency, FACADE) && package != TESTS =>
        {
            false
        }
        Some(_) => is_below(dependency, package),
        None => row(CONFINED, dependency).is_none_or(|crates| crates.contains(&package)),
    }
}

/// The crates that a package depends on outside its tests and its build script.
fn dependencies(package: &Value) -> impl Iterator<Item = &str> {
    let normal = items(&package["dependencies"])
        .iter()
        .filter(|dependency| dependency["kind"].is_null());
    normal.flat_map(|dependency| {
        // A feature named wgpu, as the profiler has, brings that library along.
        let brings_wgpu = items(&dependency["features"]).contains(&json!("wgpu"));
        std::iter::once(name(dependency)).chain(brings_wgpu.then_some("wgpu"))
    })
}

fn violations(package: &Value) -> Vec<String> {
    let package_name = name(package);
    if row(LAYERS, package_name).is_none() {
        return vec![format!("{package_name} has no row in LAYERS")];
    }
    let forbidden =
        dependencies(package).filter(|dependency| !may_depend(package_name, dependency));
    forbidden
        .map(|dependency| format!("{package_name} must not depend on {dependency}"))
        .collect()
}

#[test]
fn the_workspace_keeps_to_its_layers() {
    let packages = cargo::packages().unwrap();
    let found: Vec<_> = packages.iter().flat_map(violations).collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
    assert_eq!(
        packages.len(),
        LAYERS.len(),
        "LAYERS has a row for a crate that does not exist"
    );
}

#[test]
fn only_arrows_that_point_down_are_allowed() {
    let cases = [
        ("kernscope-cpu", json!({"name": "kernscope-tensor"}), true),
        ("kernscope-cpu", json!({"name": "libm"}), true),
        ("kernscope-cpu", json!({"name": "rayon"}), false),
        (
            "kernscope-graph",
            json!({"name": "kernscope-cpu", "kind": "dev"}),
            true,
        ),
        ("kernscope-graph", json!({"name": "kernscope-cpu"}), false),
        (
            "kernscope-profiler",
            json!({"name": "kernscope-tensor"}),
            false,
        ),
        (
            "kernscope-runtime",
            json!({"name": "kernscope-wgpu"}),
            false,
        ),
        ("kernscope-runtime", json!({"name": "wgpu"}), false),
        (
            "kernscope-runtime",
            json!({"name": "kernscope-profiler", "features": ["wgpu"]}),
            false,
        ),
        ("kernscope", json!({"name": "hf-hub"}), false),
        ("kernscope-cli", json!({"name": "kernscope-onnx"}), false),
        ("kernscope-unlisted", json!({"name": "rayon"}), false),
    ];
    for (package, dependency, allowed) in cases {
        let found = violations(&json!({"name": package, "dependencies": [dependency]}));
        assert_eq!(
            found.is_empty(),
            allowed,
            "{package} on {dependency}: {found:?}"
        );
    }
}
