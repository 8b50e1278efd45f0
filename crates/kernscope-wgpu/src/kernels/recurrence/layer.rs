//! What the kernels of a recurrence share: its sizes, its cells, and the states that pass between dispatches.

use kernscope_graph::Op;
use kernscope_graph::ops::{Recurrence, RecurrentCell};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, bail};

use crate::codegen::{
    CallBuffer, LaunchPlan, Placement, ShaderBuilder, ShaderLoop, ShaderTensor, WgslFile, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::wrong_op;
use crate::kernels::int8::QUANTISATION;

/// The most sequences for which a thread uses each weight that it has loaded.
pub(super) const MAX_ROWS: usize = 4;
/// The fewest threads that share a sum, so that neighbours read whole sectors. Each of the rows needs one.
const MIN_GROUP_SIZE: usize = MAX_ROWS;
pub(super) const MAX_GROUP_SIZE: usize = 32;
/// The most vec4s of each gate's weights that a thread loads together.
const MAX_UNROLL: usize = 2;

/// How `products.wgsl` divides its sums among threads.
pub(super) struct SumShares {
    pub(super) workgroup_size: usize,
    /// The threads that share the sums of one unit.
    pub(super) group_size: usize,
    /// The sequences that they take together.
    pub(super) rows: usize,
}

/// A call with its sizes.
pub(super) struct RecurrenceCall<'a> {
    capabilities: &'a Capabilities,
    call: &'a Call,
    pub(super) op: &'a Recurrence,
    steps: usize,
    pub(super) batch: usize,
    pub(super) directions: usize,
    pub(super) hidden: usize,
    /// The vec4s that hold one state.
    pub(super) vec4s: usize,
}

impl<'a> RecurrenceCall<'a> {
    pub(super) fn new(capabilities: &'a Capabilities, call: &'a Call) -> Result<Self> {
        let (Op::Recurrence(op), &[entries, batch, directions, hidden]) =
            (call.op(), &call.outputs()[0].shape[..])
        else {
            return Err(wrong_op(call));
        };
        let steps = entries - op.cell.states();
        if steps == 0 {
            bail!(Unsupported, "there are no steps");
        }
        Ok(Self {
            capabilities,
            call,
            op,
            steps,
            batch,
            directions,
            hidden,
            vec4s: hidden.div_ceil(4),
        })
    }

    /// What `cells.wgsl` calls the cell.
    fn cell_name(&self) -> &'static str {
        match self.op.cell {
            RecurrentCell::Rnn => "rnn",
            RecurrentCell::Gru {
                linear_before_reset: true,
            } => "gru_linear_before_reset",
            RecurrentCell::Gru { .. } => "gru",
            RecurrentCell::Lstm { .. } => "lstm",
        }
    }

    /// A GRU that resets its state before the candidate's product must first wait for all the reset gates.
    pub(super) fn rounds_per_step(&self) -> usize {
        match self.op.cell {
            RecurrentCell::Gru {
                linear_before_reset: false,
            } => 2,
            _ => 1,
        }
    }

    pub(super) fn rounds(&self) -> usize {
        self.steps * self.rounds_per_step()
    }

    /// The slots of `cells.wgsl` that the cell uses.
    pub(super) fn slots(&self) -> usize {
        if self.rounds_per_step() > 1 {
            4
        } else {
            1 + self.op.cell.states()
        }
    }

    /// A power of two of about `wanted` threads, which can shuffle if the device has subgroups.
    pub(super) fn group_size(&self, wanted: usize) -> usize {
        let mut largest = self.vec4s.next_power_of_two().min(MAX_GROUP_SIZE);
        if self.capabilities.shuffle_width() >= MIN_GROUP_SIZE {
            largest = largest.min(self.capabilities.shuffle_width());
        }
        1 << wanted.min(largest).max(MIN_GROUP_SIZE).ilog2()
    }

    /// At most how many loop iterations a thread makes for one unit.
    pub(super) fn iterations(&self, shares: &SumShares) -> usize {
        let scanned_states = 1 + usize::from(self.op.quantised) * self.batch;
        let loads = scanned_states * self.vec4s.div_ceil(shares.group_size);
        loads + (shares.rows + 2) * shares.group_size
    }

    /// Starts a shader that includes `cells.wgsl`. Its file must define `multiply`.
    pub(super) fn builder(&self, file: WgslFile) -> Result<ShaderBuilder<'a>> {
        let cell = self.op.cell;
        let is_coupled = matches!(cell, RecurrentCell::Lstm { coupled: true, .. });
        let mut builder = ShaderBuilder::new(self.capabilities, file);
        builder.computes_in_f32(self.call.inputs()[0].dtype);
        builder.include(wgsl!("cells"));
        builder.variable("CELL", self.cell_name());
        builder.variable("GATES", cell.gates());
        builder.variable("COEFFICIENTS", cell.coefficient_rows());
        builder.variable("COUPLED", is_coupled);
        builder.size("steps", self.steps);
        builder.size("batch", self.batch);
        builder.size("directions", self.directions);

        builder.load("x", &self.input(0, &[1, 2, 3]));
        builder.load("lengths", &self.input(3, &[]));
        if cell.coefficient_rows() > 0 {
            builder.load("coefficients", &self.input(4, &[1]));
        }
        let output = Input::dense(&self.call.outputs()[0]);
        let y = ShaderTensor::new(CallBuffer::Output(0), &output, &[1, 2, 3]);
        builder.store("y", &y);
        self.define_directions(&mut builder)?;
        Ok(builder)
    }

    /// The same with the `multiply` of `products.wgsl`.
    pub(super) fn builder_with_products(
        &self,
        file: WgslFile,
        shares: &SumShares,
    ) -> Result<ShaderBuilder<'a>> {
        let turns = self.vec4s.div_ceil(shares.group_size);
        let unroll = turns.min(MAX_UNROLL);
        let is_even = self.vec4s.is_multiple_of(unroll * shares.group_size);
        let shuffles = shares.group_size <= self.capabilities.shuffle_width();

        let mut builder = self.builder(file)?;
        builder.include(wgsl!("products"));
        builder.variable("QUANTISED", self.op.quantised);
        builder.variable("SHUFFLES", shuffles);
        builder.constant("WORKGROUP_SIZE", shares.workgroup_size);
        builder.constant("GROUP_SIZE", shares.group_size);
        builder.constant("ROWS", shares.rows);
        builder.constant("UNROLL", unroll);
        builder.flag("UNEVEN_TURNS", !is_even);
        builder.flag("RAGGED", !self.hidden.is_multiple_of(4));
        builder.load_vec4("weights", &self.input(1, &[1, 2]));
        if self.op.quantised {
            builder.include(QUANTISATION);
            builder.load("scales", &self.input(self.call.inputs().len() - 1, &[1]));
        }
        Ok(builder)
    }

    fn input(&self, index: usize, group_starts: &[usize]) -> ShaderTensor {
        let view = &self.call.inputs()[index];
        ShaderTensor::new(CallBuffer::Input(index), view, group_starts)
    }

    fn define_directions(&self, builder: &mut ShaderBuilder<'_>) -> Result<()> {
        let mut reversed = 0;
        let mut distinct = Vec::new();
        for (number, direction) in self.op.directions.iter().enumerate() {
            reversed |= u32::from(direction.is_reversed) << number;
            distinct.push(&direction.activations);
        }
        distinct.dedup();
        builder.word("reversed", reversed);
        builder.variable("DISTINCT_DIRECTIONS", distinct.len());
        builder.variable("ACTIVATIONS", distinct[0].len());
        for (direction, activations) in distinct.into_iter().enumerate() {
            for (number, activation) in activations.iter().enumerate() {
                let name = format!("activation{number}_{direction}");
                builder.function(&name, activation, &[DType::F32], Placement::Isolated)?;
            }
        }
        Ok(())
    }

    /// Ends the shader of the cells. The plan sets the initial states, and then runs any shaders that it already has
    /// and that one, so many times.
    pub(super) fn repeat(
        &self,
        mut plan: LaunchPlan,
        mut builder: ShaderBuilder<'_>,
        workgroups: usize,
        times: usize,
    ) -> Result<LaunchPlan> {
        let rows = self.batch * self.directions;
        let floats_per_slot = rows * 4 * self.vec4s;
        let carried_bytes = 4 * self.slots() * floats_per_slot;
        let progress_bytes = 4 * workgroups;
        let carried = plan.add_scratch(carried_bytes);
        let progress = plan.add_scratch(progress_bytes);
        let define_scratch = |builder: &mut ShaderBuilder<'_>| {
            builder.bind_writable("carried", carried, "f32", carried_bytes);
            builder.bind_writable("progress", progress, "u32", progress_bytes);
            builder.size("workgroups", workgroups);
            builder.size("hidden", self.hidden);
            builder.size("vec4s", self.vec4s);
        };

        let mut start = ShaderBuilder::new(self.capabilities, wgsl!("start"));
        start.load("initial", &self.input(2, &[1, 3]));
        start.constant("STATES", self.op.cell.states());
        start.size("rows", rows);
        define_scratch(&mut start);
        define_scratch(&mut builder);
        plan.shaders.push(builder.dispatch(workgroups)?);
        plan.repetition = Some(ShaderLoop {
            shaders: plan.shaders.len(),
            times,
        });
        let start = start.dispatch_threads(floats_per_slot.max(workgroups))?;
        plan.shaders.insert(0, start);
        Ok(plan)
    }
}
