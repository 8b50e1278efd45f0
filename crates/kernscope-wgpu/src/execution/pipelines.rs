//! The pipelines of built-in shaders, each of which is compiled once.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use kernscope_tensor::Result;
use parking_lot::Mutex;

use crate::codegen::{Shader, ShaderText};
use crate::shader::{Compiler, Pipeline};

/// The cache is emptied at this size, which is many times what a large model needs. Programs keep their pipelines.
const MAX_PIPELINES: usize = 2048;

/// Threads that want the same pipeline wait for one compilation. Threads that want different ones do not wait.
type Compilation = Arc<OnceLock<Result<Arc<Pipeline>>>>;

#[derive(Default)]
pub(super) struct PipelineCache {
    compilations: Mutex<HashMap<ShaderText, Compilation>>,
}

impl PipelineCache {
    pub(super) fn get_or_compile(
        &self,
        compiler: &Compiler,
        shader: &Shader,
    ) -> Result<Arc<Pipeline>> {
        let text = &shader.text;
        let compile = || compiler.built_in(&shader.label, &text.expand()?, text.uses_matrix_units);
        self.compilation(text).get_or_init(compile).clone()
    }

    fn compilation(&self, text: &ShaderText) -> Compilation {
        let mut compilations = self.compilations.lock();
        if compilations.len() >= MAX_PIPELINES && !compilations.contains_key(text) {
            compilations.clear();
        }
        compilations.entry(text.clone()).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codegen::{ShaderBuilder, WgslFile};
    use crate::device::{DeviceOptions, OpenDevice};

    #[test]
    fn the_cache_levels_off_and_still_finds_the_latest() {
        let device = OpenDevice::open(&DeviceOptions::default()).unwrap();
        let cache = PipelineCache::default();
        for variant in 0..3 * MAX_PIPELINES {
            let mut source = ShaderBuilder::new(
                &device.capabilities,
                WgslFile {
                    name: "empty",
                    text: "",
                },
            );
            source.constant("VARIANT", variant);
            let text = source.dispatch(1).unwrap().text;
            assert!(Arc::ptr_eq(
                &cache.compilation(&text),
                &cache.compilation(&text)
            ));
            assert!(cache.compilations.lock().len() <= MAX_PIPELINES);
        }
    }
}
