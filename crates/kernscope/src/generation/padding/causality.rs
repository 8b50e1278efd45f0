//! Tells whether an op keeps tokens from seeing later ones, as all padding after a sequence relies on.

use kernscope_graph::Op;
use kernscope_tensor::{DType, HostTensor};

/// A bias that lies this far below another hides its key. Exporters mask with -10,000 or less.
const HIDING_BIAS: f64 = 5000.0;

/// Whether the op hides the last key from the first query, and not from the last. `inputs` has those that are known.
pub(super) fn hides_later_keys(op: &Op, inputs: &[Option<HostTensor>]) -> bool {
    let mut known = inputs.iter().flatten();
    match op {
        Op::Attention(attention) if attention.scoring.causal => true,
        Op::Attention(attention) if attention.scoring.has_ranges => {
            known.any(|ranges| differs_by_query(ranges, 1.0))
        }
        Op::Attention(_) | Op::Map(_) => known.any(|mask| match mask.dtype() {
            DType::Bool => differs_by_query(mask, 1.0),
            dtype => dtype.is_float() && differs_by_query(mask, HIDING_BIAS),
        }),
        _ => false,
    }
}

/// Whether the last entries of the first matrix's first and last rows lie at least this far apart.
fn differs_by_query(matrices: &HostTensor, least: f64) -> bool {
    let [.., queries @ (2..), columns @ (2..)] = matrices.shape()[..] else {
        return false;
    };
    match (
        matrices.get(columns - 1),
        matrices.get(queries * columns - 1),
    ) {
        (Some(first), Some(last)) => (first.to_f64() - last.to_f64()).abs() >= least,
        _ => false,
    }
}
