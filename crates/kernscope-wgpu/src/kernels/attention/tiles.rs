//! What the two attention kernels that work on tiles share.

use kernscope_registry::Call;
use kernscope_tensor::{Result, bail};

use super::problem::AttentionProblem;
use crate::codegen::{Shader, ShaderBuilder, wgsl};
use crate::device::Capabilities;

/// Up to this many queries would leave a tile almost empty.
const FEW_QUERIES: usize = 4;

/// What a workgroup takes at a time.
#[derive(Clone, Copy)]
pub(super) struct TileShape {
    pub(super) threads: usize,
    pub(super) queries: usize,
    pub(super) keys: usize,
    /// The vec4s of a query or a key, with any padding.
    pub(super) head_vec4s: usize,
    /// The vec4s of a value, with any padding.
    pub(super) value_vec4s: usize,
}

/// The call as a problem, unless it suits no tile.
pub(super) fn tileable<'a>(
    capabilities: &'a Capabilities,
    call: &'a Call,
) -> Result<AttentionProblem<'a>> {
    let problem = AttentionProblem::new(capabilities, call)?;
    // A short sequence that attends to itself takes tiles too, so that it shares a shader with longer ones.
    let is_decoding =
        problem.queries == 1 || (problem.queries <= FEW_QUERIES && problem.keys > problem.queries);
    if is_decoding || problem.keys == 0 || problem.head_size == 0 {
        bail!(
            Unsupported,
            "it takes a whole sequence of queries, and keys that are not empty"
        );
    }
    Ok(problem)
}

impl TileShape {
    pub(super) fn workgroups(self, problem: &AttentionProblem<'_>) -> usize {
        let tiles_per_matrix = problem.queries.div_ceil(self.queries);
        problem.batches.saturating_mul(tiles_per_matrix)
    }

    /// Ends a shader that finds and fetches its tiles with `tiles.wgsl`.
    pub(super) fn dispatch(
        self,
        mut builder: ShaderBuilder<'_>,
        problem: &AttentionProblem<'_>,
    ) -> Result<Shader> {
        builder.include(wgsl!("tiles"));
        builder.constant("TILE_Q", self.queries);
        builder.constant("TILE_K", self.keys);
        builder.constant("HEAD_VEC4S", self.head_vec4s);
        builder.constant("VALUE_VEC4S", self.value_vec4s);

        // The vec4s that thread 0 fetches. Each other thread adds its own index to these.
        let offsets = |vec4s: usize| (0..vec4s).step_by(self.threads).collect::<Vec<_>>();
        let fetch_offsets = minijinja::context! {
            q => offsets(self.queries * self.head_vec4s),
            k => offsets(self.keys * self.head_vec4s),
            v => offsets(self.keys * self.value_vec4s),
        };
        builder.variable("fetch_offsets", fetch_offsets);

        let steps = problem.keys.div_ceil(self.keys);
        builder.longest_loop(steps.saturating_mul(self.head_vec4s + 2 * self.keys));
        builder.dispatch(self.workgroups(problem))
    }
}
