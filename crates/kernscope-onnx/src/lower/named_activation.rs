//! Activations that an attribute names, as in recurrent layers and fused matmuls.

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, error};

use super::activation::{celu, hard_swish, leaky, scaled_elu, softplus};
use super::in_wide_floats;

/// A function of a tensor and of up to two factors.
type Formula = fn(&Tensor, [f32; 2]) -> Result<Tensor>;

/// Each activation's name, the defaults of the factors that it takes, and its formula.
const ACTIVATIONS: &[(&str, &[f32], Formula)] = &[
    ("Affine", &[1.0, 0.0], |x, [alpha, beta]| {
        x.mul(alpha)?.add(beta)
    }),
    ("Celu", &[1.0], |x, [alpha, _]| celu(x, alpha)),
    ("Clip", &[f32::MIN, f32::MAX], |x, [low, high]| {
        x.clamp(low, high)
    }),
    ("Elu", &[1.0], |x, [alpha, _]| scaled_elu(x, alpha)),
    ("HardSigmoid", &[0.2, 0.5], |x, [alpha, beta]| {
        x.mul(alpha)?.add(beta)?.clamp(0, 1)
    }),
    ("HardSwish", &[], |x, _| hard_swish(x)),
    ("LeakyRelu", &[0.01], |x, [alpha, _]| leaky(x, alpha)),
    ("ParametricSoftplus", &[1.0, 1.0], |x, [alpha, beta]| {
        softplus(&x.mul(beta)?)?.mul(alpha)
    }),
    ("Relu", &[], |x, _| x.relu()),
    ("ScaledTanh", &[1.0, 1.0], |x, [alpha, beta]| {
        x.mul(beta)?.tanh()?.mul(alpha)
    }),
    ("Selu", &[1.673_263_2, 1.050_701], |x, [alpha, gamma]| {
        scaled_elu(x, alpha)?.mul(gamma)
    }),
    ("Sigmoid", &[], |x, _| x.sigmoid()),
    ("Softplus", &[], |x, _| softplus(x)),
    ("Softsign", &[], |x, _| x.div(x.abs()?.add(1)?)),
    ("Tanh", &[], |x, _| x.tanh()),
    ("ThresholdedRelu", &[1.0], |x, [alpha, _]| {
        x.gt(alpha)?.select(x, 0)
    }),
];

#[derive(Clone, Copy)]
pub(super) struct Activation {
    /// Its position in [`ACTIVATIONS`].
    row: usize,
    factors: [f32; 2],
}

impl Activation {
    /// Asks `factor` for the first and the second factor, by index, only if the activation takes them.
    pub(super) fn new(name: &str, mut factor: impl FnMut(usize) -> Option<f32>) -> Result<Self> {
        let row = ACTIVATIONS
            .iter()
            .position(|(known, ..)| known.eq_ignore_ascii_case(name));
        let row = row.ok_or_else(|| {
            error!(
                Unsupported,
                "the activation '{}' is not supported",
                name.escape_debug()
            )
        })?;
        let (_, defaults, _) = ACTIVATIONS[row];
        let mut factors = [0.0; 2];
        for (index, &default) in defaults.iter().enumerate() {
            factors[index] = factor(index).unwrap_or(default);
        }
        Ok(Self { row, factors })
    }

    pub(super) fn apply(self, x: &Tensor) -> Result<Tensor> {
        let (_, _, formula) = ACTIVATIONS[self.row];
        in_wide_floats(x, |x| formula(x, self.factors))
    }
}
