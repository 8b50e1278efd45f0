//! Norms whose statistics are split over the device: group norm with the channels last, and layer norm of long rows.
//!
//! One shader takes the moments of each part of each channel, a second merges those of each group, and a third
//! normalises. A long row is treated as an image of one group, whose pixels are its vec4s.

use kernscope_graph::{Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, Result, Scalar, TensorType, bail};

use super::thread_groups::ThreadGroups;
use crate::codegen::{
    CallBuffer, LaunchPlan, Placement, Shader, ShaderBuilder, ShaderTensor, THREADS, WgslFile, wgsl,
};
use crate::device::Capabilities;
use crate::kernels::call::{bind_epilogue, broadcast, elementwise_prologue, wrong_op};

/// Up to this length, one workgroup is done with a row sooner than three dispatches are.
const SHORT_ROW: usize = 16_384;
/// The pixels that a thread loads at once.
const UNROLL: usize = 8;
/// The most vec4s of one pixel that a workgroup takes.
const MAX_ACROSS: usize = 32;
/// As many workgroups of the first shader as a compute unit runs at once. More would only leave more to merge.
const WORKGROUPS_PER_UNIT: usize = 4;

/// A call as images of `[pixels, groups, members]`.
struct SplitNorm<'a> {
    capabilities: &'a Capabilities,
    call: &'a Call,
    epsilon: Scalar,
    /// The axes at which the tensors' coordinates start: `(image, pixel, channel)`, or `(row, column)`.
    coordinate_starts: &'a [usize],
    /// The length of a row, if the images are rows. Their last pixel may then be incomplete.
    row_length: Option<usize>,
    images: usize,
    pixels: usize,
    groups: usize,
    /// The channels of each group.
    members: usize,
}

pub(crate) fn group_norm(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let shape = &call.outputs()[0].shape;
    let (Op::GroupNorm(norm), &[images, pixels, groups, members]) = (call.op().core(), &shape[..])
    else {
        return Err(wrong_op(call));
    };
    let norm = SplitNorm {
        capabilities,
        call,
        epsilon: norm.epsilon,
        coordinate_starts: &[1, 2],
        row_length: None,
        images,
        pixels,
        groups,
        members,
    };
    norm.plan()
}

pub(crate) fn long_norm(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let &Op::Norm(ops::Norm {
        axis,
        centered,
        epsilon,
    }) = call.op().core()
    else {
        return Err(wrong_op(call));
    };
    let shape = &call.outputs()[0].shape;
    let length: usize = shape[axis..].iter().product();
    if !centered || length <= SHORT_ROW {
        bail!(
            Unsupported,
            "it takes centered rows of more than {SHORT_ROW} elements"
        );
    }
    let norm = SplitNorm {
        capabilities,
        call,
        epsilon,
        coordinate_starts: &[axis],
        row_length: Some(length),
        images: shape[..axis].iter().product(),
        pixels: length.div_ceil(4),
        groups: 1,
        members: 4,
    };
    norm.plan()
}

impl<'a> SplitNorm<'a> {
    fn plan(&self) -> Result<LaunchPlan> {
        let mut plan = LaunchPlan::default();
        let partials = plan.add_scratch(self.partials().bytes());
        let statistics = plan.add_scratch(self.statistics_bytes());
        plan.shaders = vec![
            self.take_moments(partials)?,
            self.merge_moments(partials, statistics)?,
            self.normalise(statistics)?,
        ];
        Ok(plan)
    }

    fn take_moments(&self, partials: CallBuffer) -> Result<Shader> {
        let (mut builder, _) = self.tiled_builder(wgsl!("partial_moments"))?;
        builder.bind_writable("partials", partials, "vec4f", self.partials().bytes());
        builder.size("parts", self.parts());
        builder.longest_loop(self.tiles_down().div_ceil(self.parts()));
        builder.dispatch(self.images * self.parts() * self.tiles_across())
    }

    fn merge_moments(&self, partials: CallBuffer, statistics: CallBuffer) -> Result<Shader> {
        let partials = ShaderTensor::new(partials, &Input::dense(&self.partials()), &[1]);
        let mut builder = ShaderBuilder::new(self.capabilities, wgsl!("merge_moments"));
        builder.load_vec4("partial", &partials);
        builder.bind_writable("statistics", statistics, "vec2f", self.statistics_bytes());
        builder.inverse_deviation(self.epsilon);
        builder.size("members", self.members);
        let groups = ThreadGroups {
            rows: partials.extent(0),
            length: partials.extent(1),
            passes: 2,
            combiners: &["merge"],
            // Shuffles would merge in another order for each thread, and so give each channel its own rounding.
            shuffle_width: 1,
        };
        groups.dispatch(builder, &partials)
    }

    fn normalise(&self, statistics: CallBuffer) -> Result<Shader> {
        let (mut builder, normalised_type) = self.tiled_builder(wgsl!("normalise"))?;
        let mut epilogue = bind_epilogue(self.call, |buffer, view| Ok(self.tensor(buffer, view)))?;
        epilogue.dtype = normalised_type;
        builder.epilogue(&epilogue)?;
        builder.bind_readable("statistics", statistics, "vec2f", self.statistics_bytes());
        builder.dispatch(self.images * self.tiles_down() * self.tiles_across())
    }

    /// Starts a shader that reads tiles of the prologue's result, and also gives the type of that.
    fn tiled_builder(&self, file: WgslFile) -> Result<(ShaderBuilder<'a>, DType)> {
        let (prologue, prologue_inputs) = elementwise_prologue(self.call)?;
        let mut inputs = Vec::new();
        for (index, input) in prologue_inputs.iter().enumerate() {
            let view = broadcast(input, &self.call.outputs()[0].shape)?;
            inputs.push(self.tensor(CallBuffer::Input(index), &view));
        }
        let dtypes: Vec<_> = inputs.iter().map(|input| input.dtype).collect();
        let (_, normalised_type) = prologue.types(&dtypes)?;

        let mut builder = ShaderBuilder::new(self.capabilities, file);
        builder.include(wgsl!("pixel_tiles"));
        builder.computes_in_f32(normalised_type);
        builder.load_computed("x", prologue, &inputs, Placement::Prologue)?;
        builder.variable("IS_ROW", self.row_length.is_some());
        builder.constant("ACROSS", self.across());
        builder.constant("UNROLL", UNROLL);
        builder.size("images", self.images);
        builder.size("pixels", self.pixels);
        builder.size("channels", self.channels());
        builder.size("tiles_across", self.tiles_across());
        builder.size("tiles_down", self.tiles_down());
        if let Some(length) = self.row_length {
            builder.size("length", length);
        }
        Ok((builder, normalised_type))
    }

    fn tensor(&self, buffer: CallBuffer, view: &Input) -> ShaderTensor {
        ShaderTensor::new(buffer, view, self.coordinate_starts)
    }

    fn channels(&self) -> usize {
        self.groups * self.members
    }

    /// The width of a tile, in vec4s.
    fn across(&self) -> usize {
        self.channels()
            .div_ceil(4)
            .next_power_of_two()
            .min(MAX_ACROSS)
    }

    fn tiles_across(&self) -> usize {
        self.channels().div_ceil(4 * self.across())
    }

    fn tiles_down(&self) -> usize {
        self.pixels.div_ceil(UNROLL * THREADS / self.across())
    }

    /// The workgroups that share the pixels of a channel.
    fn parts(&self) -> usize {
        let workgroups = WORKGROUPS_PER_UNIT * self.capabilities.compute_units;
        (workgroups / (self.images * self.tiles_across())).clamp(1, self.tiles_down())
    }

    /// A row for each group, with a vec4 for each part of each of its channels.
    fn partials(&self) -> TensorType {
        TensorType::new(
            DType::F32,
            [self.images * self.groups, self.members * self.parts() * 4],
        )
    }

    /// A mean and an inverse deviation for each channel.
    fn statistics_bytes(&self) -> usize {
        self.images * self.channels() * 2 * size_of::<f32>()
    }
}
