//! One linear layer of all the experts.

use kernscope_graph::{Op, Tensor, ops};
use kernscope_tensor::{Result, bail, ensure};

use super::routing::Routes;
use crate::lower::OnnxNode;
use crate::lower::checks::{dims, shaped};
use crate::lower::gates::features;
use crate::lower::quantised::{bit_width, unpack};

const FIRST_ZERO_POINTS: usize = 11;

pub(super) struct Projection<'a> {
    /// ONNX Runtime's number for the layer, which errors show.
    layer: usize,
    weights: &'a Tensor,
    bias: Option<&'a Tensor>,
    packing: Option<Packing<'a>>,
}

/// What packed weights need beside their codes.
struct Packing<'a> {
    bits: usize,
    /// The weights that share a scale, if the node says so.
    block: Option<i64>,
    scales: &'a Tensor,
    zero_points: Option<&'a Tensor>,
}

/// The width that the attributes of `QMoE` give a layer's weights.
pub(super) fn weight_bits(node: &OnnxNode, layer: usize) -> Result<i64> {
    let common_bits = node.int("expert_weight_bits")?.unwrap_or(4);
    let own_bits = node.int(&format!("fc{layer}_expert_weight_bits"))?;
    Ok(own_bits.unwrap_or(common_bits))
}

impl<'a> Projection<'a> {
    /// A layer of `MoE`, if the node has it.
    pub(super) fn of_floats(node: &OnnxNode<'a>, layer: usize) -> Result<Option<Self>> {
        Self::at(node, layer, 2 * layer, 2 * layer + 1)
    }

    /// A layer of `QMoE`, if the node has it.
    pub(super) fn of_codes(node: &OnnxNode<'a>, layer: usize) -> Result<Option<Self>> {
        let declared_bits = weight_bits(node, layer)?;
        let first = 3 * layer - 1;
        let Some(mut projection) = Self::at(node, layer, first, first + 2)? else {
            return Ok(None);
        };
        let zero_points = node.optional_input(FIRST_ZERO_POINTS + layer - 1);
        let (bits, zero_points) = match declared_bits {
            // The only zero point that this format allows is the middle code, which is the default.
            3 => (3, None),
            bits => (bit_width(bits)?, zero_points),
        };
        projection.packing = Some(Packing {
            bits,
            block: node.int("block_size")?.filter(|&block| block > 0),
            scales: node.input(first + 1)?,
            zero_points,
        });
        Ok(Some(projection))
    }

    fn at(node: &OnnxNode<'a>, layer: usize, weights: usize, bias: usize) -> Result<Option<Self>> {
        let bias = node.optional_input(bias);
        let Some(weights) = node.optional_input(weights) else {
            ensure!(bias.is_none(), "fc{layer} has a bias, but no weights");
            return Ok(None);
        };
        dims::<3>(&format!("fc{layer}_experts_weights"), weights)?;
        Ok(Some(Self {
            layer,
            weights,
            bias,
            packing: None,
        }))
    }

    pub(super) fn weights_per_expert(&self) -> usize {
        let elements = self.weights.shape()[1] * self.weights.shape()[2];
        match &self.packing {
            Some(packing) => elements * 8 / packing.bits,
            None => elements,
        }
    }

    /// The elements of their tensor that hold a row of `count` weights, unless it ends inside one.
    fn elements_for(&self, count: usize) -> Option<usize> {
        let Some(packing) = &self.packing else {
            return Some(count);
        };
        let bits = count * packing.bits;
        bits.is_multiple_of(8).then_some(bits / 8)
    }

    /// Takes `[tokens, slots, k]` to `[tokens, slots, n]`, in wide floats.
    pub(super) fn apply(&self, rows: &Tensor, routes: &Routes, n: usize) -> Result<Tensor> {
        let mut inputs = vec![rows.clone()];
        let operands = self.operands(routes.experts, n, features(rows)?);
        inputs.extend(operands.map_err(|error| error.at(format_args!("fc{}", self.layer)))?);
        inputs.push(routes.choices.clone());
        let packing = self.packing.as_ref();
        let op = ops::ExpertMatMul {
            bits: packing.map(|packing| packing.bits),
            zero_points: packing.is_some_and(|packing| packing.zero_points.is_some()),
            bias: self.bias.is_some(),
            first_expert: 0,
            result: rows.dtype().arithmetic(),
        };
        let inputs: Vec<_> = inputs.iter().collect();
        Ok(Op::from(op).apply(&inputs)?.swap_remove(0))
    }

    /// The weights, and any scales, zero points and bias, as the op takes them.
    fn operands(&self, experts: usize, n: usize, k: usize) -> Result<Vec<Tensor>> {
        let Some(row_length) = self.elements_for(k) else {
            bail!(Invalid, "rows of {k} weights are not whole bytes");
        };
        let shape = [experts, n, row_length];
        // Older files declare the two sizes the other way round, and store the weights in the same order.
        let is_older = self
            .elements_for(n)
            .is_some_and(|length| *self.weights.shape() == [experts, k, length]);
        if !is_older {
            shaped("the weight", self.weights, &shape)?;
        }
        let weights = self.weights.reshape(shape)?;
        let mut operands = match &self.packing {
            Some(packing) => packing.operands(&weights)?,
            None => vec![weights],
        };
        if let Some(bias) = self.bias {
            operands.push(shaped("the bias", bias, &[experts, n])?.clone());
        }
        Ok(operands)
    }
}

impl Packing<'_> {
    /// The codes `[experts, n, bytes]` in their blocks, their scales and any zero points.
    fn operands(&self, codes: &Tensor) -> Result<Vec<Tensor>> {
        let [experts, n, bytes] = dims("the weight", codes)?;
        let k = bytes * 8 / self.bits;
        let blocks = match self.scales.shape()[..] {
            [_, _] => 1,
            [_, _, blocks @ (1..)] if bytes.is_multiple_of(blocks) => blocks,
            _ => bail!(
                Invalid,
                "the scales {} do not divide rows of {k} weights into blocks",
                self.scales.ty()
            ),
        };
        let is_per_row = self.scales.rank() == 2;
        let per_block = [experts, n, blocks];
        shaped("the scale", self.scales, &per_block[..self.scales.rank()])?;
        if let Some(block) = self.block.filter(|_| !is_per_row) {
            ensure!(
                block as usize == k / blocks,
                "the scales {} do not suit rows of {k} weights in blocks of {block}",
                self.scales.ty()
            );
        }

        let mut operands = vec![
            codes.reshape([experts, n, blocks, bytes / blocks])?,
            self.scales.reshape(per_block)?,
        ];
        match self.zero_points {
            // With one zero point to a row, those of neighbouring rows share a byte.
            Some(packed) if packed.rank() == 2 && blocks == 1 => {
                let shape = [experts, (n * self.bits).div_ceil(8)];
                let levels = unpack(shaped("the zero point", packed, &shape)?, self.bits)?;
                let per_row = levels.slice(1, ..n)?.unsqueeze(2)?;
                operands.push(per_row.cast(self.scales.dtype())?);
            }
            Some(packed) => operands.push(packed.clone()),
            None => {}
        }
        Ok(operands)
    }
}
