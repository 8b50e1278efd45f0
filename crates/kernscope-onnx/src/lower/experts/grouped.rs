//! `GroupedMatMul`, the standard's form of one layer of experts.

use kernscope_graph::{Op, Tensor, ops};
use kernscope_tensor::{Result, ensure};

use crate::lower::OnnxNode;
use crate::lower::checks::{checked_below, dims, shaped};
use crate::lower::matmul::add_bias;
use crate::lower::positions::filled;

pub(super) fn grouped_matmul(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let [tokens, k] = dims("the input", x)?;
    let mut weights = node.input(1)?.clone();
    dims::<3>("the weight", &weights)?;
    if !node.flag("transB")?.unwrap_or(false) {
        weights = weights.transpose(1, 2)?;
    }
    let groups = weights.shape()[0];
    let n = weights.shape()[1];
    ensure!(
        weights.shape()[2] == k,
        "the input {} does not suit the weights {}",
        x.ty(),
        node.input(1)?.ty()
    );
    let [_, slots] = dims("group_indices", node.input(2)?)?;
    let choices = checked_below(
        shaped("group_indices", node.input(2)?, &[tokens, slots])?,
        groups,
    )?;
    let bias = node
        .optional_input(3)
        .map(|bias| shaped("the bias", bias, &[groups, n]))
        .transpose()?;
    if k == 0 || groups == 0 {
        let biases = bias.map(|bias| bias.gather(&choices, 0)).transpose()?;
        return add_bias(
            &filled(x, 0, x.dtype(), [tokens, slots, n])?,
            biases.as_ref(),
        );
    }

    let rows = x.unsqueeze(1)?.broadcast_to([tokens, slots, k])?;
    let mut inputs = vec![&rows, &weights];
    inputs.extend(bias);
    inputs.push(&choices);
    let op = ops::ExpertMatMul {
        bits: None,
        zero_points: false,
        bias: bias.is_some(),
        first_expert: 0,
        result: x.dtype(),
    };
    Ok(Op::from(op).apply(&inputs)?.swap_remove(0))
}
