//! The kernels, techniques and features that a user has turned off.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use kernscope_tensor::{Result, bail};

use crate::{adapter, kernels};

static KNOWN: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    kernels::switches()
        .chain(adapter::feature_names())
        .map(canonical)
        .collect()
});

/// Names that are off. Case does not matter, and neither does a space or a hyphen for an underscore.
#[derive(Clone, Debug, Default)]
pub(crate) struct Switches(BTreeSet<String>);

impl Switches {
    pub(crate) fn turn_off(&mut self, name: &str) {
        self.0.insert(canonical(name));
    }

    pub(crate) fn allow(&self, name: &str) -> bool {
        debug_assert!(
            KNOWN.contains(&canonical(name)),
            "there is no switch '{name}'"
        );
        self.0.is_empty() || !self.0.contains(&canonical(name))
    }

    /// A misspelt name would leave on what the user believes to be off.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(unknown) = self.0.difference(&KNOWN).next() {
            bail!(
                Invalid,
                "there is nothing called '{}' to disable; the kernels are {}; the features are {}",
                unknown.escape_debug(),
                listed(kernels::switches()),
                listed(adapter::feature_names()),
            );
        }
        Ok(())
    }
}

fn listed(names: impl Iterator<Item = &'static str>) -> String {
    Vec::from_iter(names.map(canonical).collect::<BTreeSet<_>>()).join(", ")
}

fn canonical(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}

#[cfg(test)]
mod tests {
    use kernscope_graph::{Expr, Op};
    use kernscope_registry::{Call, Choice, Input};
    use kernscope_tensor::{DType, TensorType};

    use crate::{Gpu, GpuOptions};

    #[test]
    fn a_kernel_that_is_off_declines_and_a_feature_is_not_requested() {
        let gpu = Gpu::open(
            &GpuOptions::new()
                .disable("Map")
                .disable("in-pass timestamps"),
        )
        .unwrap();
        let input = Input::dense(&TensorType::new(DType::F32, [3]));
        let call = Call::new(Op::Map(Expr::IDENTITY), vec![input]).unwrap();
        let Choice::Declined(reason) = gpu.registry().select(&call).unwrap() else {
            panic!("it ran")
        };
        assert!(reason.contains("map: it is disabled"), "{reason}");
        assert!(
            !gpu.wgpu()
                .0
                .features()
                .contains(wgpu::Features::TIMESTAMP_QUERY_INSIDE_PASSES)
        );
    }

    /// Users write these, so a kernel that is renamed or removed must leave its old name working.
    #[test]
    fn the_released_names_are_known() {
        let names = "accumulate arg_pool arg_reduce arg_sort attention_by_rows bitcast chained concat \
            concat_few cooperative cooperative_attention depthwise direct gather map \
            matrix_vector native_halves norm overwrite padding pieces pool range reduce \
            reduce_columns scan slices softmax dynamic_update_slice non_max_suppression tensor_statistics tiled tiled_attention \
            transpose \
            timestamps in_pass_timestamps in_encoder_timestamps f16 f64 int64 subgroups immediates \
            cooperative_matrices";
        let mut switches = super::Switches::default();
        names
            .split_whitespace()
            .for_each(|name| switches.turn_off(name));
        switches.check().unwrap();
    }

    #[test]
    fn an_unknown_name_is_an_error_that_lists_the_known() {
        let error = Gpu::open(&GpuOptions::new().disable("tilde"))
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.starts_with("there is nothing called 'tilde' to disable; the kernels are "),
            "{error}"
        );
        assert!(
            error.contains(" tiled") && error.contains(" cooperative_matrices"),
            "{error}"
        );
    }
}
