//! `kernscope-bindgen MODULE.wasm FOLDER NAME` writes `NAME.js`, `NAME.d.ts` and `NAME_bg.wasm` to the folder.
//!
//! wasm-bindgen's ES modules hold one instance for good. A panic leaves an instance unusable, so its classic script is
//! wrapped in a function here, and each call of that gives the bindings for a new instance.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

const DECLARATIONS: &str = "
export type { wasm_bindgen as Bindings };
export function createBindings(): typeof wasm_bindgen;
";

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [module, folder, name] = &arguments[..] else {
        bail!("usage: kernscope-bindgen MODULE.wasm FOLDER NAME");
    };
    let name = name.display().to_string();
    Bindgen::new()
        .input_path(module)
        .out_name(&name)
        .no_modules(true)?
        .typescript(true)
        .remove_producers_section(true)
        .generate(folder)?;

    let script_path = folder.join(format!("{name}.js"));
    let script = fs::read_to_string(&script_path)?;
    let factory =
        format!("export function createBindings() {{\n{script}\nreturn wasm_bindgen;\n}}\n");
    fs::write(script_path, factory)?;

    let types_path = folder.join(format!("{name}.d.ts"));
    let types = fs::read_to_string(&types_path)?;
    fs::write(types_path, types + DECLARATIONS)?;
    Ok(fs::remove_file(folder.join(format!("{name}_bg.wasm.d.ts")))?)
}
