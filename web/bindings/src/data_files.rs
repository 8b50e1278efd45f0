//! A model's external data, which stays outside WebAssembly's memory and is read a weight at a time.

use std::ops::Range;
use std::sync::Arc;

use js_sys::futures::jspi_block_on_promise;
use js_sys::{Promise, Uint8Array};
use kernscope::{Bytes, DataFiles, Error, ErrorKind, RangeReader};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(typescript_custom_section)]
const FILES: &str = r#"
export interface NativeDataFiles {
    /** Says whether there is a file for the location, and starts to fetch it. */
    open(location: string, neededBytes: number): boolean;
    /** If this rejects, the package stops the call and ends the session. */
    read(location: string, start: number, end: number): Promise<Uint8Array>;
}"#;

#[wasm_bindgen]
extern "C" {
    /// The package's `ExternalFiles`.
    #[wasm_bindgen(typescript_type = "NativeDataFiles")]
    #[derive(Clone)]
    pub type NativeDataFiles;

    #[wasm_bindgen(method, js_name = open)]
    fn open_file(this: &NativeDataFiles, location: &str, needed_bytes: f64) -> bool;

    #[wasm_bindgen(method)]
    fn read(this: &NativeDataFiles, location: &str, start: f64, end: f64) -> Promise;
}

impl DataFiles for NativeDataFiles {
    fn open(&self, location: &str, needed_bytes: u64) -> kernscope::Result<RangeReader> {
        if !self.open_file(location, needed_bytes as f64) {
            return Err(Error::new(
                ErrorKind::Io,
                "that file was not given with the model",
            ));
        }
        let files = self.clone();
        let location = location.to_owned();
        Ok(Arc::new(move |range| files.read_range(&location, range)))
    }
}

impl NativeDataFiles {
    fn read_range(&self, location: &str, range: Range<u64>) -> Bytes {
        let reading = self.read(location, range.start as f64, range.end as f64);
        match jspi_block_on_promise(&reading) {
            Ok(bytes) => bytes.unchecked_into::<Uint8Array>().to_vec().into(),
            // These only let the work reach its next step, where it stops. No result is made of them.
            Err(_) => vec![0; (range.end - range.start) as usize].into(),
        }
    }
}
