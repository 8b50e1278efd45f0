//! Convolutions of each channel that continue from the last inputs of the call before.

use kernscope_graph::{Tensor, Window};
use kernscope_tensor::{Result, ensure};

use super::stateful::{StateWindow, packed_sequences};
use crate::lower::OnnxNode;
use crate::lower::activation::swish;
use crate::lower::checks::{count_or, dims, refuse_inputs, shaped};
use crate::lower::positions::filled;

/// The filter, which is input 1, and what follows it.
struct CausalFilter<'a> {
    weights: &'a Tensor,
    bias: Option<&'a Tensor>,
    dilation: usize,
    has_silu: bool,
}

impl<'a> CausalFilter<'a> {
    fn new(node: &OnnxNode<'a>, bias_index: usize, dilation: usize) -> Result<Self> {
        let weights = node.input(1)?;
        let [channels, _, taps] = dims("the weight", weights)?;
        let activations = [("none", false), ("silu", true), ("swish", true)];
        Ok(Self {
            weights: shaped("the weight", weights, &[channels, 1, taps])?,
            bias: node.optional_input(bias_index),
            dilation,
            has_silu: node.choice("activation", &activations)?,
        })
    }

    fn channels(&self) -> usize {
        self.weights.shape()[0]
    }

    /// How many earlier inputs a state holds.
    fn reach(&self) -> usize {
        let gaps = self.weights.shape()[2].saturating_sub(1);
        gaps.saturating_mul(self.dilation)
    }

    /// The result for `[batch, channels, tokens]` and the present state. Without a past one, earlier inputs are zeros.
    fn apply(&self, x: &Tensor, past: Option<Tensor>, window: StateWindow) -> Result<[Tensor; 2]> {
        let [batch, channels, tokens] = dims("the input", x)?;
        ensure!(
            channels == self.channels(),
            "the weight is {}, but the input has {channels} channels",
            self.weights.ty()
        );
        let reach = self.reach();
        let past = match past {
            Some(past) => past,
            None => filled(x, 0, x.dtype(), [batch, channels, reach])?,
        };
        let joined = Tensor::concat(&[&past, x], 2)?;
        let mut y = if tokens == 0 {
            x.clone()
        } else {
            let taps = Window::new().dilation([self.dilation]);
            joined.conv(self.weights, self.bias, &taps)?
        };
        if self.has_silu {
            y = swish(&y, 1.0)?;
        }
        let mut states = Vec::new();
        for end in window.ends(tokens) {
            states.push(joined.slice(2, end..end + reach)?);
        }
        Ok([y, window.stack(&states, &joined.slice(2, tokens..)?)?])
    }

    fn with_channels_first(&self, node: &OnnxNode, window: StateWindow) -> Result<Vec<Tensor>> {
        let x = node.input(0)?;
        let [batch, channels, _] = dims("the input", x)?;
        let state_shape = [batch, channels, self.reach()];
        let past = node
            .optional_input(3)
            .map(|past| window.last(past, &state_shape));
        Ok(self.apply(x, past.transpose()?, window)?.into())
    }

    /// The input and the state are `[batch, tokens, ...]`, where all the later axes are channels.
    fn with_channels_last(&self, node: &OnnxNode, window: StateWindow) -> Result<Vec<Tensor>> {
        let x = node.input(0)?;
        ensure!(x.rank() >= 3, "the input {} has no channels", x.ty());
        let channel_axes = &x.shape()[2..];
        let channels_first = |x: &Tensor| {
            let shape = [x.shape()[0], x.shape()[1], channel_axes.iter().product()];
            x.reshape(shape)?.transpose(1, 2)
        };
        let state_shape = x.shape().with(1, self.reach());
        let past = node
            .optional_input(3)
            .map(|past| channels_first(&window.last(past, &state_shape)?));
        let mut outputs = Vec::new();
        for output in self.apply(&channels_first(x)?, past.transpose()?, window)? {
            let by_token = output.transpose(-2, -1)?;
            let leading_axes = &by_token.shape()[..by_token.rank() - 1];
            outputs.push(by_token.reshape([leading_axes, channel_axes].concat())?);
        }
        Ok(outputs)
    }
}

fn dilation(node: &OnnxNode) -> Result<usize> {
    count_or(node, "dilation", 1)
}

pub(super) fn standard(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let dilation = if node.opset() < 29 {
        1
    } else {
        dilation(node)?
    };
    CausalFilter::new(node, 2, dilation)?.with_channels_first(node, StateWindow::NONE)
}

pub(super) fn microsoft(node: &OnnxNode) -> Result<Vec<Tensor>> {
    node.supports_only("ndim", 1)?;
    node.supports_only("state_channels_last", -1)?;
    let cuda_settings = [
        "input_channel_offset",
        "input_channels",
        "state_length",
        "state_update_capacity",
    ];
    for name in cuda_settings {
        node.supports_only(name, 0)?;
    }
    let filter = CausalFilter::new(node, 2, dilation(node)?)?;
    let window = StateWindow::of(node)?;
    if node.flag("channels_last")?.unwrap_or(false) {
        filter.with_channels_last(node, window)
    } else {
        filter.with_channels_first(node, window)
    }
}

/// `VarlenCausalConvWithState`: the sequences lie end to end in `[tokens, channels]`.
pub(super) fn packed(node: &OnnxNode) -> Result<Vec<Tensor>> {
    node.supports_only("state_update_capacity", 0)?;
    refuse_inputs(node, 5, &["capture_count", "kernel_delta", "previous_mask"])?;
    // These only describe the inputs that were just refused.
    node.ignore(&["delta_offset", "group_size"]);
    let x = node.input(0)?;
    let [tokens, channels] = dims("the input", x)?;
    let filter = CausalFilter::new(node, 3, dilation(node)?)?;
    let sequences = packed_sequences(node, 2, tokens)?;
    let batch = sequences.len();
    let initial = shaped(
        "initial_state",
        node.input(4)?,
        &[batch, channels, filter.reach()],
    )?;

    let mut results = Vec::new();
    let mut states = Vec::new();
    for (index, sequence) in sequences.into_iter().enumerate() {
        let own = x.slice(0, sequence)?.transpose(0, 1)?.unsqueeze(0)?;
        let past = initial.slice(0, index..=index)?;
        let [y, state] = filter.apply(&own, Some(past), StateWindow::NONE)?;
        results.push(y.squeeze(0)?.transpose(0, 1)?);
        states.push(state);
    }
    Ok(vec![
        Tensor::concat(&results.iter().collect::<Vec<_>>(), 0)?,
        Tensor::concat(&states.iter().collect::<Vec<_>>(), 0)?,
        filled(x, 0, x.dtype(), [batch, 0, channels])?,
    ])
}
