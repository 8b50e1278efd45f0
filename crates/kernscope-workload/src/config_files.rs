//! The files in which a model's sizes are stated, on disk and in a repository of the Hub.

use std::fs;
use std::path::{self, Path, PathBuf};

use kernscope::MakeUpOptions;

use crate::listener::Listener;

const CONFIG: &str = "config.json";
const PREPROCESSOR_CONFIG: &str = "preprocessor_config.json";
pub(crate) const NAMES: [&str; 2] = [CONFIG, PREPROCESSOR_CONFIG];

/// Where a file that describes a model may lie, the nearest place first. Repositories keep their exports in a
/// folder `onnx`, and the configs above it.
pub(crate) fn places(model: &Path, name: &str) -> Vec<PathBuf> {
    let mut places = vec![model.with_file_name(name)];
    if let Some(folder) = model.parent().filter(|folder| folder.ends_with("onnx")) {
        places.push(folder.with_file_name(name));
    }
    places
}

/// The file of this name that describes a model on disk.
pub(crate) fn find(model: &Path, name: &str) -> Option<PathBuf> {
    let model = path::absolute(model).ok()?;
    places(&model, name).into_iter().find(|file| file.is_file())
}

/// Adds the text of the configs that a model has. One that cannot be read is only a warning, since the model may
/// well run without it.
pub(crate) fn add_to(
    mut options: MakeUpOptions,
    model: &Path,
    listener: &Listener,
) -> MakeUpOptions {
    let read = |name| {
        let file = find(model, name)?;
        let warn =
            |error: &_| listener.warning(format_args!("{} is ignored: {error}", file.display()));
        fs::read_to_string(&file).inspect_err(warn).ok()
    };
    if let Some(text) = read(CONFIG) {
        options = options.config(text);
    }
    if let Some(text) = read(PREPROCESSOR_CONFIG) {
        options = options.preprocessor_config(text);
    }
    options
}
