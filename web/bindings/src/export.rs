//! Finds a language model's files on a server, without blocking.
//!
//! The search is made on what the package knows so far. It ends at the first file that it lacks, which the package
//! then asks the server about before it searches again.

use std::cell::RefCell;
use std::collections::HashMap;

use kernscope::{Error, ErrorKind};
use kernscope_text::{Export, ExportFolder};
use serde::Deserialize;
use serde_json::{Value, json};
use wasm_bindgen::prelude::*;

use crate::call::{JsResult, pure_call};

/// The package's `ExportSearch`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExportSearch {
    start: String,
    variant: Option<String>,
    /// The names of the files that the package reads itself.
    other_names: Vec<String>,
    exists: HashMap<String, bool>,
    texts: HashMap<String, String>,
    #[serde(skip)]
    question: RefCell<Option<Value>>,
}

impl ExportSearch {
    pub(crate) fn find(&self) -> kernscope::Result<Export> {
        Export::find(self, &self.start, self.variant.as_deref())
    }

    fn paths(&self) -> kernscope::Result<Value> {
        let export = self.find()?;
        let mut others = HashMap::new();
        for name in &self.other_names {
            if let Some(path) = export.locate(self, name)? {
                others.insert(name, path);
            }
        }
        let networks: Vec<_> = export.networks.paths().collect();
        let has_encoder = export.networks.encoder.is_some();
        Ok(json!({"networks": networks, "hasEncoder": has_encoder, "others": others}))
    }

    fn ask(&self, question: Value) -> Error {
        self.question.replace(Some(question));
        Error::new(ErrorKind::Io, "the file has not been fetched")
    }
}

impl ExportFolder for ExportSearch {
    fn contains(&self, path: &str) -> kernscope::Result<bool> {
        let known = self.exists.get(path).copied();
        known.ok_or_else(|| self.ask(json!({"lookUp": path})))
    }

    fn read(&self, path: &str) -> kernscope::Result<String> {
        let known = self.texts.get(path).cloned();
        known.ok_or_else(|| self.ask(json!({"fetch": path})))
    }
}

/// The JSON of the export's paths, or else of the next thing to ask the server.
#[wasm_bindgen(js_name = findExport)]
pub fn find_export(search_json: String) -> JsResult<String> {
    pure_call(|| {
        let search: ExportSearch = serde_json::from_str(&search_json)?;
        let paths = search.paths();
        let answer = search.question.take().map_or(paths, Ok)?;
        Ok(answer.to_string())
    })
}
