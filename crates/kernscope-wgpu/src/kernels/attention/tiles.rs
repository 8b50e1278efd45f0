//! What the two attention kernels that work on tiles share.

use kernscope_registry::Call;
use kernscope_tensor::{Result, bail};

use super::problem::AttentionProblem;
use crate::codegen::{Shader, ShaderBuilder, wgsl};
use crate::device::Capabilities;

/// Up to this many queries would leave a tile almost empty.
const FEW_QUERIES: usize = 4;

/// How a workgroup is laid over a tile of scores, which has a row for each query and a column for each key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScoreTile {
    pub(super) threads_y: usize,
    /// Each of these takes a vec4 of keys.
    pub(super) threads_x: usize,
    pub(super) queries_per_thread: usize,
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

impl ScoreTile {
    pub(super) fn queries(self) -> usize {
        self.threads_y * self.queries_per_thread
    }

    pub(super) fn keys(self) -> usize {
        4 * self.threads_x
    }

    /// The vec4s of a row of the result that one thread takes.
    pub(super) fn vec4s_per_thread(self, problem: &AttentionProblem<'_>) -> usize {
        problem.value_size.div_ceil(4 * self.threads_x)
    }

    /// The vec4s of a value in workgroup memory, where it is padded so that all threads have equally many.
    pub(super) fn value_vec4s(self, problem: &AttentionProblem<'_>) -> usize {
        self.threads_x * self.vec4s_per_thread(problem)
    }

    pub(super) fn workgroups(self, problem: &AttentionProblem<'_>) -> usize {
        let tiles_per_matrix = problem.queries.div_ceil(self.queries());
        problem.batches.saturating_mul(tiles_per_matrix)
    }

    /// Whether the threads that share a query can combine their values by shuffles.
    pub(super) fn can_shuffle(self, capabilities: &Capabilities, pair: usize) -> bool {
        capabilities.shuffle_width() >= self.threads_x * pair
    }

    /// Ends a shader that keeps its state in `tiles.wgsl`.
    ///
    /// A query or key takes `head_vec4s` vec4s of workgroup memory. `pair` is 2 if neighbouring threads alternate
    /// between two rows, and otherwise 1.
    pub(super) fn dispatch(
        self,
        mut builder: ShaderBuilder<'_>,
        problem: &AttentionProblem<'_>,
        head_vec4s: usize,
        pair: usize,
    ) -> Result<Shader> {
        builder.include(wgsl!("tiles"));
        builder.constant("THREADS_Y", self.threads_y);
        builder.constant("THREADS_X", self.threads_x);
        builder.constant("ROWS", self.queries_per_thread);
        builder.constant("PAIR", pair);
        builder.constant("VEC4S_PER_THREAD", self.vec4s_per_thread(problem));
        builder.constant("HEAD_VEC4S", head_vec4s);

        // The vec4s that thread 0 fetches. Each other thread adds its own index to these.
        let threads = self.threads_y * self.threads_x;
        let offsets = |vec4s: usize| (0..vec4s).step_by(threads).collect::<Vec<_>>();
        let fetch_offsets = minijinja::context! {
            q => offsets(self.queries() * head_vec4s),
            k => offsets(self.keys() * head_vec4s),
            v => offsets(self.keys() * self.value_vec4s(problem)),
        };
        builder.variable("fetch_offsets", fetch_offsets);
        builder.variable("SHUFFLES", self.can_shuffle(problem.capabilities, pair));

        let steps = problem.keys.div_ceil(self.keys());
        builder.longest_loop(steps.saturating_mul(head_vec4s + 2 * self.keys()));
        builder.dispatch(self.workgroups(problem))
    }
}
