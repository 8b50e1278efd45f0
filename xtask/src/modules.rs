//! Holds the structure inside the crates: their modules import one another in no circle, and only the platform
//! crate touches the operating system.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::process::root;

/// Each top-level module of a crate, with those that it imports from.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// What library crates must reach through `kernscope-platform` and `kernscope_profiler::clock`.
const PLATFORM_PATHS: [&str; 7] = [
    "std::fs",
    "std::time::Instant",
    "std::time::SystemTime",
    "std::thread::available_parallelism",
    "std::thread::spawn",
    "std::thread::scope",
    "std::thread::Builder",
];

/// The crates and files that may use those.
const PLATFORM_PLACES: [&str; 5] = [
    "crates/kernscope-cli",
    "crates/kernscope-platform",
    "crates/kernscope-profiler/src/clock.rs",
    "crates/kernscope-workload",
    "python/extension",
];

fn source_folders() -> Vec<PathBuf> {
    let crates = fs::read_dir(root().join("crates")).unwrap();
    crates
        .map(|entry| entry.unwrap().path().join("src"))
        .chain(["python/extension/src", "web/bindings/src"].map(|folder| root().join(folder)))
        .collect()
}

/// The Rust files in a folder and below it, without those that hold only tests.
fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path
            .file_stem()
            .is_some_and(|stem| stem == "tests" || stem == "fixture")
        {
            continue;
        }
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// Every path in the code that has a `::`, with the braces of imports expanded. Comments and unit tests are left out.
fn paths(source: &str) -> Vec<String> {
    let code = source
        .split("#[cfg(test)]\nmod tests {")
        .next()
        .unwrap_or(source);
    let lines = code
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let mut paths = Vec::new();
    // What each open brace puts before the names inside it. That is nothing unless it follows a `::`.
    let mut prefixes = vec![String::new()];
    let mut word = String::new();
    for character in lines.flat_map(|line| line.chars().chain([' '])) {
        if character.is_alphanumeric() || character == '_' || character == ':' {
            word.push(character);
            continue;
        }
        let path = format!("{}{word}", prefixes.last().map_or("", String::as_str));
        if character == '{' {
            prefixes.push(if word.ends_with("::") {
                path
            } else {
                String::new()
            });
        } else if !word.is_empty() && path.contains("::") {
            paths.push(path);
        }
        if character == '}' {
            prefixes.pop();
        }
        word.clear();
    }
    paths
}

fn imports(source_folder: &Path) -> Imports {
    let mut paths_by_module = BTreeMap::<String, Vec<String>>::new();
    for file in rust_files(source_folder) {
        let relative = file.strip_prefix(source_folder).unwrap().with_extension("");
        let module = relative.iter().next().unwrap().to_string_lossy();
        let depth = relative.iter().filter(|&part| part != "mod").count();
        let crate_root = "super::".repeat(depth);
        let from_root = |path: String| match path.strip_prefix(&crate_root) {
            Some(rest) => format!("crate::{rest}"),
            None => path,
        };
        let found = paths(&fs::read_to_string(&file).unwrap())
            .into_iter()
            .map(from_root);
        paths_by_module
            .entry(module.into_owned())
            .or_default()
            .extend(found);
    }

    // A name that the crate's root exports belongs to the module that it comes from.
    let root_paths = paths_by_module
        .remove("lib")
        .or_else(|| paths_by_module.remove("main"));
    let mut homes: BTreeMap<&str, &str> = paths_by_module
        .keys()
        .map(|module| (module.as_str(), module.as_str()))
        .collect();
    for path in root_paths.iter().flatten() {
        let path = path.trim_start_matches("crate::");
        if let (Some((module, _)), Some((_, name))) =
            (path.split_once("::"), path.rsplit_once("::"))
            && paths_by_module.contains_key(module)
        {
            homes.entry(name).or_insert(module);
        }
    }

    let mut imports = Imports::new();
    for (module, paths) in &paths_by_module {
        let names = paths
            .iter()
            .filter_map(|path| path.strip_prefix("crate::")?.split("::").next());
        let others = names
            .filter_map(|name| homes.get(name))
            .filter(|&home| home != module);
        imports.insert(module.clone(), others.map(ToString::to_string).collect());
    }
    imports
}

/// What is left after taking away, again and again, the modules that import none of the rest or that none imports.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        for imported in imports.values_mut() {
            imported.retain(|module| before.contains_key(module));
        }
        imports.retain(|module, imported| {
            !imported.is_empty() && before.values().any(|others| others.contains(module))
        });
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_crate_has_a_circle_of_imports_between_its_top_level_modules() {
    let mut found = Vec::new();
    for folder in source_folders() {
        let circles = circles(imports(&folder));
        if !circles.is_empty() {
            found.push(format!("{}: {circles:?}", folder.display()));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn only_the_platform_crate_touches_files_threads_and_the_clock() {
    let mut found = Vec::new();
    for file in source_folders()
        .iter()
        .flat_map(|folder| rust_files(folder))
    {
        if PLATFORM_PLACES
            .iter()
            .any(|place| file.starts_with(root().join(place)))
        {
            continue;
        }
        for path in paths(&fs::read_to_string(&file).unwrap()) {
            let full_path = format!("std::{}", path.trim_start_matches("std::"));
            if PLATFORM_PATHS
                .iter()
                .any(|banned| full_path.starts_with(banned))
            {
                found.push(format!("{} uses {path}", file.display()));
            }
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_through_braces_reexports_and_super() {
    let folder = std::env::temp_dir().join(format!("kernscope-modules-{}", std::process::id()));
    fs::create_dir_all(folder.join("b")).unwrap();
    let files = [
        ("lib.rs", "pub use a::{A, B};"),
        ("a.rs", "use crate::{b::inner::C, leaf::D};"),
        ("b/inner.rs", "fn f() { super::super::c::g() }"),
        ("c.rs", "use crate::B;"),
        ("leaf.rs", "// use crate::A;"),
        ("user.rs", "use crate::A;"),
    ];
    for (name, source) in files {
        fs::write(folder.join(name), source).unwrap();
    }
    let circles = circles(imports(&folder));
    fs::remove_dir_all(folder).unwrap();
    assert_eq!(circles.keys().collect::<Vec<_>>(), ["a", "b", "c"]);
}
