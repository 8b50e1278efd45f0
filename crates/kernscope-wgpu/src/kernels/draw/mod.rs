//! The random choice of a position from each row of scores, with no sort.
//!
//! Each row is shared among workgroups, in these stages:
//! 1. `totals` finds each part's greatest score and the sum of its weights.
//! 2. Top-k and top-p each find the score at which they cut, by radix selection: a `histogram` for each of its bytes.
//! 3. `contest` adds the noise to what is left, and finds each part's winner.
//! 4. `winner` finds the row's.
//!
//! A decoding step runs each shader once, so their number costs more than their arithmetic.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::Result;

use crate::codegen::{
    CallBuffer, LaunchPlan, Shader, ShaderBuilder, ShaderTensor, THREADS, WgslFile, as_bits, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::rows::ThreadGroups;
use crate::kernels::sort::define_order;

/// What a workgroup loads at once: a vec4 for each thread.
const PART_LENGTH: usize = 4 * THREADS;
/// The size of a `Partial`.
const PARTIAL_BYTES: usize = 8;
/// The size of a histogram, which has a `u32` for each thread.
const HISTOGRAM_BYTES: usize = 4 * THREADS;
/// The size of `Search` in `search.wgsl`.
const SEARCH_BYTES: usize = 12;
/// The first of the inputs that hold the limits of top-k and top-p.
const FIRST_LIMIT: usize = 3;

const TOTALS: CallBuffer = CallBuffer::Scratch(0);
const WINNERS: CallBuffer = CallBuffer::Scratch(1);
const HISTOGRAMS: CallBuffer = CallBuffer::Scratch(2);
const SEARCHES: CallBuffer = CallBuffer::Scratch(3);

/// What the stages of one call have in common.
struct DrawStages<'a> {
    capabilities: &'a Capabilities,
    op: ops::Draw,
    inputs: &'a [Input],
    scores: ShaderTensor,
    rows: usize,
    /// The workgroups of a row. One workgroup has a thread for each of their results.
    parts: usize,
    /// The histograms of a row.
    rounds: usize,
}

pub(crate) fn draw(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let &Op::Draw(op) = call.op() else {
        return Err(wrong_op(call));
    };
    let inputs = call.inputs();
    let scores = ShaderTensor::rows(CallBuffer::Input(0), &as_bits(&inputs[0]), &[1])?;
    let [rows, length] = scores.extents();
    let stages = DrawStages {
        capabilities,
        op,
        inputs,
        scores,
        rows,
        parts: length.div_ceil(PART_LENGTH).min(THREADS),
        rounds: (inputs.len() - FIRST_LIMIT) * inputs[0].dtype.size(),
    };

    let mut plan = LaunchPlan {
        scratch: vec![stages.partials_bytes(); 2],
        ..LaunchPlan::default()
    };
    if stages.rounds > 0 {
        plan.scratch
            .extend([stages.histograms_bytes(), stages.searches_bytes()]);
    }
    plan.shaders.push(stages.totals()?);
    for round in 0..stages.rounds {
        plan.shaders.push(stages.histogram(round)?);
    }
    plan.shaders.push(stages.contest()?);
    let result = Input::dense(&call.outputs()[0]);
    plan.shaders.push(stages.winner(&result)?);
    Ok(plan)
}

impl<'a> DrawStages<'a> {
    fn totals(&self) -> Result<Shader> {
        let mut builder = self.reading_scores(wgsl!("totals"));
        builder.bind_writable("totals", TOTALS, "vec2f", self.partials_bytes());
        if self.rounds > 0 {
            builder.bind_writable("histograms", HISTOGRAMS, "u32", self.histograms_bytes());
        }
        self.dispatch(builder, self.parts, &["merge"])
    }

    fn histogram(&self, round: usize) -> Result<Shader> {
        let bytes = self.inputs[0].dtype.size();
        let limit = FIRST_LIMIT + round / bytes;
        let mut builder = self.reading_scores(wgsl!("histogram"));
        builder.bind_readable("totals", TOTALS, "vec2f", self.partials_bytes());
        self.include_search(&mut builder);
        builder.load("limit", &self.input(limit, &[]));
        builder.variable("COUNTS", self.op.top_k && limit == FIRST_LIMIT);
        builder.size("round", round);
        self.dispatch(builder, self.parts, &["merge"])
    }

    fn contest(&self) -> Result<Shader> {
        let mut builder = self.reading_scores(wgsl!("contest"));
        builder.bind_readable("totals", TOTALS, "vec2f", self.partials_bytes());
        builder.bind_writable("winners", WINNERS, "vec2f", self.partials_bytes());
        if self.rounds > 0 {
            self.include_search(&mut builder);
        }
        builder.load("seeds", &self.input(1, &[1]));
        self.dispatch(builder, self.parts, &["merge", "better"])
    }

    fn winner(&self, result: &Input) -> Result<Shader> {
        let mut builder = ShaderBuilder::new(self.capabilities, wgsl!("winner"));
        builder.bind_readable("winners", WINNERS, "vec2f", self.partials_bytes());
        builder.store("y", &ShaderTensor::new(CallBuffer::Output(0), result, &[]));
        self.dispatch(builder, 1, &["better"])
    }

    /// Starts a shader that includes `scores.wgsl`.
    fn reading_scores(&self, file: WgslFile) -> ShaderBuilder<'a> {
        let mut builder = ShaderBuilder::new(self.capabilities, file);
        builder.include(wgsl!("scores"));
        define_order(&mut builder, self.inputs[0].dtype, false);
        builder.load_vec4("x", &self.scores);
        builder.load("scaling", &self.input(2, &[]));
        builder.constant("ROUNDS", self.rounds);
        builder
    }

    fn include_search(&self, builder: &mut ShaderBuilder<'_>) {
        let histograms_bytes = self.histograms_bytes();
        builder.include(wgsl!("search"));
        builder.bind_writable("histograms", HISTOGRAMS, "atomic<u32>", histograms_bytes);
        builder.bind_writable("searches", SEARCHES, "Search", self.searches_bytes());
    }

    fn input(&self, index: usize, group_starts: &[usize]) -> ShaderTensor {
        ShaderTensor::new(CallBuffer::Input(index), &self.inputs[index], group_starts)
    }

    fn dispatch(
        &self,
        mut builder: ShaderBuilder<'_>,
        workgroups_per_row: usize,
        combiners: &'static [&'static str],
    ) -> Result<Shader> {
        builder.include(wgsl!("partial"));
        builder.size("parts", self.parts);
        let groups = ThreadGroups {
            rows: self.rows * workgroups_per_row,
            length: self.scores.extent(1).div_ceil(self.parts),
            // One for the vec4, and one for each of its scores.
            passes: 5,
            combiners,
            shuffle_width: self.capabilities.shuffle_width(),
        };
        groups.dispatch_groups_of(THREADS, builder, &self.scores)
    }

    fn partials_bytes(&self) -> usize {
        self.rows * self.parts * PARTIAL_BYTES
    }

    fn histograms_bytes(&self) -> usize {
        self.rows * self.rounds * HISTOGRAM_BYTES
    }

    fn searches_bytes(&self) -> usize {
        self.rows * self.rounds * SEARCH_BYTES
    }
}
