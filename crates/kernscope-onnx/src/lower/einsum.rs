//! Einstein summation, as a series of matmuls.

use std::collections::BTreeMap;

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, Shape, bail, ensure};

use super::LoweringFn::One;
use super::node::required;
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[("Einsum", One(einsum))];

/// The name of an axis. Labels sort in the order that an implicit output has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis under an ellipsis, counted from its end as a negative number, so that ellipses broadcast.
    Unnamed(isize),
    Letter(char),
}

/// The size of the axes that have each label, once they are broadcast.
type LabelSizes = BTreeMap<Label, usize>;

/// A tensor with a label on each axis.
struct Factor {
    tensor: Tensor,
    labels: Vec<Label>,
}

fn einsum(node: &OnnxNode) -> Result<Tensor> {
    let inputs = node.inputs()?;
    let equation: String = required("equation", node.text("equation")?)?
        .split_whitespace()
        .collect();
    let (left, right) = match equation.split_once("->") {
        Some((left, right)) => (left, Some(right)),
        None => (equation.as_str(), None),
    };
    let terms: Vec<_> = left.split(',').collect();
    ensure!(
        terms.len() == inputs.len(),
        "the equation has {} terms for {} inputs",
        terms.len(),
        inputs.len()
    );
    let mut factors = Vec::new();
    for (term, input) in terms.iter().zip(&inputs) {
        factors.push(Factor::new(term, input)?);
    }
    let sizes = sizes(&factors)?;
    let output = output_labels(right, &factors, &sizes)?;

    // The partial products of 16-bit floats could overflow.
    let dtype = inputs[0].dtype();
    let wide = if inputs.len() > 2 {
        dtype.arithmetic()
    } else {
        dtype
    };
    let mut prepared = Vec::new();
    for mut factor in factors {
        factor.tensor = factor.tensor.cast(wide)?;
        prepared.push(factor.without_repeats(&sizes)?);
    }
    contract_all(prepared, &output, &sizes)?
        .arranged(&output)?
        .cast(dtype)
}

/// The labels of a term whose ellipsis, if it has one, stands for `unnamed` axes.
fn labels(term: &str, unnamed: usize) -> Result<Vec<Label>> {
    let (before, unnamed, after) = match term.split_once("...") {
        Some((before, after)) => (before, unnamed, after),
        None => (term, 0, ""),
    };
    let well_formed = before
        .chars()
        .chain(after.chars())
        .all(|letter| letter.is_ascii_alphabetic());
    ensure!(
        well_formed,
        "the term '{}' is not letters and at most one ellipsis",
        term.escape_debug()
    );
    let middle = (-(unnamed as isize)..0).map(Label::Unnamed);
    Ok(before
        .chars()
        .map(Label::Letter)
        .chain(middle)
        .chain(after.chars().map(Label::Letter))
        .collect())
}

fn sizes(factors: &[Factor]) -> Result<LabelSizes> {
    let mut sizes = LabelSizes::new();
    for Factor { tensor, labels } in factors {
        for (axis, (&label, &size)) in labels.iter().zip(tensor.shape().iter()).enumerate() {
            let known = sizes.entry(label).or_insert(1);
            let agrees = size == *known || size == 1 || *known == 1;
            ensure!(
                agrees,
                "axis {axis} of {} has the label of an axis of size {known}",
                tensor.ty()
            );
            if size != 1 {
                *known = size;
            }
        }
    }
    Ok(sizes)
}

/// Without a term of its own, the output has the unnamed axes and the letters that occur once.
fn output_labels(term: Option<&str>, factors: &[Factor], sizes: &LabelSizes) -> Result<Vec<Label>> {
    let is_unnamed = |label: &&Label| matches!(label, Label::Unnamed(_));
    let Some(term) = term else {
        let uses = |label: &Label| {
            factors
                .iter()
                .flat_map(|factor| &factor.labels)
                .filter(|&used| used == label)
                .count()
        };
        return Ok(sizes
            .keys()
            .filter(|label| is_unnamed(label) || uses(label) == 1)
            .copied()
            .collect());
    };
    let output = labels(term, sizes.keys().filter(is_unnamed).count())?;
    let is_sound = |(at, label)| sizes.contains_key(label) && !output[..at].contains(label);
    ensure!(
        output.iter().enumerate().all(is_sound),
        "the output '{term}' has a repeated or unknown letter"
    );
    Ok(output)
}

/// Multiplies the last factor by the best partner, until one is left. A partner is better if the product
/// sums over something, and then if the product is smaller.
fn contract_all(mut factors: Vec<Factor>, output: &[Label], sizes: &LabelSizes) -> Result<Factor> {
    while let Some(last) = factors.pop() {
        // The labels that the product of `last` and a partner must keep, for the output or for another factor.
        let kept_labels = |partner: usize| {
            let is_needed = |label: &&Label| {
                let mut others = factors.iter().enumerate().filter(|(at, _)| *at != partner);
                output.contains(label) || others.any(|(_, other)| other.labels.contains(label))
            };
            let is_present = |label: &&Label| {
                last.labels.contains(label) || factors[partner].labels.contains(label)
            };
            sizes
                .keys()
                .filter(is_present)
                .filter(is_needed)
                .copied()
                .collect::<Vec<_>>()
        };
        let cost = |&partner: &usize| {
            let kept = kept_labels(partner);
            let is_summed = |label: &Label| last.labels.contains(label) && !kept.contains(label);
            let is_outer_product = !factors[partner].labels.iter().any(is_summed);
            (is_outer_product, shape_of(&kept, sizes).elements())
        };
        let Some(partner) = (0..factors.len()).min_by_key(cost) else {
            return last.summed(|label| output.contains(label));
        };
        let kept = kept_labels(partner);
        let product = contract(factors.remove(partner), last, &kept, sizes)?;
        factors.push(product);
    }
    bail!(Invalid, "it has no inputs")
}

/// The product of two factors, summed over all labels but `kept`.
fn contract(a: Factor, b: Factor, kept: &[Label], sizes: &LabelSizes) -> Result<Factor> {
    let a = a.summed(|label| kept.contains(label) || b.labels.contains(label))?;
    let b = b.summed(|label| kept.contains(label) || a.labels.contains(label))?;
    let (shared, rows): (Vec<_>, Vec<_>) =
        a.labels.iter().partition(|label| b.labels.contains(label));
    let (batch, inner): (Vec<_>, Vec<_>) =
        shared.into_iter().partition(|label| kept.contains(label));
    let columns: Vec<_> = b
        .labels
        .iter()
        .copied()
        .filter(|label| !a.labels.contains(label))
        .collect();
    let matrices = |factor: &Factor, rows: &[Label], columns: &[Label]| {
        let mut shape = shape_of(&batch, sizes).to_vec();
        shape.push(shape_of(rows, sizes).elements());
        shape.push(shape_of(columns, sizes).elements());
        factor
            .arranged(&[&batch, rows, columns].concat())?
            .reshape(shape)
    };
    let left = matrices(&a, &rows, &inner)?;
    let right = matrices(&b, &inner, &columns)?;
    let product = if inner.is_empty() {
        left.mul(right)?
    } else {
        left.matmul(&right)?
    };
    let labels = [batch, rows, columns].concat();
    Ok(Factor {
        tensor: product.reshape(shape_of(&labels, sizes))?,
        labels,
    })
}

fn shape_of(labels: &[Label], sizes: &LabelSizes) -> Shape {
    labels.iter().map(|label| sizes[label]).collect()
}

impl Factor {
    fn new(term: &str, tensor: &Tensor) -> Result<Self> {
        let letters = term.chars().filter(|&letter| letter != '.').count();
        let labels = labels(term, tensor.rank().saturating_sub(letters))?;
        ensure!(
            labels.len() == tensor.rank(),
            "the term '{term}' does not name the axes of {}",
            tensor.ty()
        );
        Ok(Self {
            tensor: tensor.clone(),
            labels,
        })
    }

    /// Drops the axes that are only broadcast, and takes the diagonal of those that share a label.
    fn without_repeats(mut self, sizes: &LabelSizes) -> Result<Self> {
        for axis in (0..self.labels.len()).rev() {
            let label = self.labels[axis];
            let size = self.tensor.shape()[axis];
            let twin = (axis + 1..self.labels.len()).find(|&other| self.labels[other] == label);
            if size != sizes[&label] {
                self.tensor = self.tensor.squeeze(axis as isize)?;
                self.labels.remove(axis);
            } else if let Some(twin) = twin {
                self.labels.swap(axis + 1, twin);
                self.labels.remove(axis + 1);
                self.tensor = diagonal(
                    &self.tensor.transpose(axis as isize + 1, twin as isize)?,
                    axis,
                )?;
            }
        }
        Ok(self)
    }

    /// Sums over the axes whose labels do not stay.
    fn summed(self, stays: impl Fn(&Label) -> bool) -> Result<Self> {
        let axes: Vec<_> = (0..)
            .zip(&self.labels)
            .filter(|(_, label)| !stays(label))
            .map(|(axis, _)| axis)
            .collect();
        let tensor = if axes.is_empty() {
            self.tensor
        } else {
            self.tensor.sum(&axes[..])?
        };
        Ok(Self {
            tensor,
            labels: self.labels.into_iter().filter(stays).collect(),
        })
    }

    /// The tensor with its axes in the order of these labels.
    fn arranged(&self, order: &[Label]) -> Result<Tensor> {
        let axis = |label: &Label| self.labels.iter().position(|own| own == label);
        self.tensor
            .permute(order.iter().filter_map(axis).collect::<Vec<_>>())
    }
}

/// The diagonal of an axis and the next, which have the same size.
fn diagonal(x: &Tensor, axis: usize) -> Result<Tensor> {
    let shape = x.shape();
    let size = x.shape()[axis];
    let merged = x.reshape([&shape[..axis], &[size * size], &shape[axis + 2..]].concat())?;
    merged.slice_by(axis as isize, .., size as isize + 1)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            ("Einsum-12 equation=ba", "i32[1,2] 1 2", "i32[2,1] 1 2"),
            ("Einsum-12 equation=ii", "i32[2,2] 1 2 3 4", "i32[] 5"),
            (
                "Einsum-12 equation=iji->ji",
                "i32[2,2,2] 1 2 3 4 5 6 7 8",
                "i32[2,2] 1 6 3 8",
            ),
            (
                "Einsum-12 equation=i,j",
                "i32[2] 1 2, i32[2] 3 4",
                "i32[2,2] 3 4 6 8",
            ),
            (
                "Einsum-12 equation=ij,i,j->",
                "i32[2,2] 1 2 3 4, i32[2] 1 10, i32[2] 1 100",
                "i32[] 4231",
            ),
            (
                "Einsum-12 equation=...i,...i",
                "i32[2,1,2] 1 2 3 4, i32[2,2] 1 0 0 1",
                "i32[2,2] 1 2 3 4",
            ),
            ("Einsum-12 equation=i,i", "i32[1] 2, i32[2] 3 4", "i32[] 14"),
            (
                "Einsum-12 equation=ij,jk",
                "f32[1,0], f32[0,1]",
                "f32[1,1] 0",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            ("Einsum-12 equation=i,i", "f32[1] 1", "2 terms for 1 inputs"),
            (
                "Einsum-12 equation=ij",
                "f32[1] 1",
                "does not name the axes of f32[1]",
            ),
            (
                "Einsum-12 equation=i..",
                "f32[1] 1",
                "not letters and at most one ellipsis",
            ),
            (
                "Einsum-12 equation=i->j",
                "f32[1] 1",
                "repeated or unknown letter",
            ),
            (
                "Einsum-12 equation=i,i",
                "f32[2] 1 2, f32[0]",
                "the label of an axis of size 2",
            ),
        ]);
    }
}
