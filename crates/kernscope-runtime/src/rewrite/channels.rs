//! Stores images with their channels last, from each convolution on.
//!
//! A pixel's channels are then aligned vectors along a convolution's sum, and a batch is only more rows of one
//! product. A node that changes is put behind a permuted view with the shape that it had, so those that read it
//! need not change. This comes after fusion, which such views would hinder.

use std::collections::HashMap;

use kernscope_graph::{Graph, NodeId, Op, Origin, Pooling, Slide, ValueId, View};
use kernscope_registry::Registry;
use kernscope_tensor::{HostTensor, Layout, Result};

use super::DerivedWeights;

/// With this many channels, one pass that moves them costs less than gathering them anew for each tap.
const MANY_CHANNELS: usize = 16;

pub(crate) fn move_channels_last(
    graph: &mut Graph,
    registry: &Registry,
    weights: &DerivedWeights,
) -> Result<()> {
    let mut pass = Pass { graph, registry };
    let schedule = pass.graph.schedule();
    let Some(first) = schedule
        .iter()
        .position(|&id| pass.is_movable_convolution(id))
    else {
        return Ok(());
    };
    let mut filters = pass.repack_filters(&schedule, weights)?;
    for &id in &schedule[first..] {
        if pass.is_movable_convolution(id) {
            pass.move_convolution(id, filters.remove(&id))?;
        } else if pass.gains_by_following(id) {
            pass.follow(id)?;
        }
    }
    Ok(())
}

struct Pass<'a> {
    graph: &'a mut Graph,
    registry: &'a Registry,
}

impl Pass<'_> {
    fn is_movable_convolution(&self, id: NodeId) -> bool {
        let node = &self.graph[id];
        matches!(node.op, Op::Conv { .. } | Op::ConvTranspose { .. })
            && node
                .op
                .with_channels_last(true)
                .is_some_and(|op| self.is_built_in(&op))
            && node
                .inputs
                .iter()
                .all(|&input| self.graph.ty(input).bytes() > 0)
    }

    fn is_built_in(&self, op: &Op) -> bool {
        self.registry.handles(op) && !self.registry.is_overridden(op)
    }

    /// The filters that are constant, each in [`filter_order`].
    fn repack_filters(
        &self,
        schedule: &[NodeId],
        weights: &DerivedWeights,
    ) -> Result<HashMap<NodeId, HostTensor>> {
        let mut users = Vec::new();
        let mut views = Vec::new();
        for &id in schedule
            .iter()
            .filter(|&&id| self.is_movable_convolution(id))
        {
            let (data, layout) = self.storage(self.graph[id].inputs[1]);
            if let Origin::Constant(weight) = self.graph.origin(data)
                && layout.shape().elements() <= weight.shape().elements()
            {
                users.push(id);
                views.push((
                    weight.clone(),
                    layout.permute(&filter_order(&self.graph[id].op, layout.shape().rank()))?,
                ));
            }
        }
        Ok(users.into_iter().zip(weights.repack(views)?).collect())
    }

    fn move_convolution(&mut self, id: NodeId, repacked: Option<HostTensor>) -> Result<()> {
        let op = self.graph[id].op.clone();
        let mut inputs = self.graph[id].inputs.clone();
        let [x, filter] = [0, 1].map(|input| self.graph.ty(inputs[input]).shape.clone());
        let order = filter_order(&op, x.rank());
        let has_taps = filter[2..].iter().any(|&taps| taps > 1);
        let weights = match repacked {
            Some(repacked) => self.graph.constant(repacked),
            None if has_taps => self.copy(id, inputs[1], &order)?,
            None => self.permute(id, inputs[1], &order)?,
        };
        for extra in &mut inputs[2..] {
            *extra = self.channels_last(id, *extra)?;
        }
        if let Op::Conv {
            slides, epilogue, ..
        } = &op
            && let product = (Op::MatMul {
                epilogue: epilogue.clone(),
            })
            && x[1] == filter[1]
            && slides
                .iter()
                .all(|slide| (slide.size, slide.before, slide.after) == (1, 0, 0))
            && self.is_built_in(&product)
        {
            [inputs[0], inputs[1]] = [self.pixels_under(id, inputs[0], slides)?, weights];
            return self.replace(id, product, inputs);
        }
        if has_taps && x[1] >= MANY_CHANNELS && self.storage(inputs[0]).1.strides()[1] != 1 {
            inputs[0] = self.store_with_channels_last(id, inputs[0])?;
        }
        inputs[1] = self.permute(id, weights, &inverse(&order))?;
        self.replace(id, op.with_channels_last(true).unwrap_or(op), inputs)
    }

    /// What a filter of one tap reads, as `[batch, ..., channels]`.
    fn pixels_under(&mut self, user: NodeId, mut x: ValueId, slides: &[Slide]) -> Result<ValueId> {
        for (axis, slide) in (2..).zip(slides).filter(|(_, slide)| slide.stride > 1) {
            let size = slide.positions(self.graph.ty(x).shape[axis])?;
            x = self.view(
                user,
                x,
                View::Slice {
                    axis,
                    start: 0,
                    size,
                    step: slide.stride as isize,
                },
            )?;
        }
        self.channels_last(user, x)
    }

    /// The same image, stored anew by its own producer if that can, and otherwise by a copy.
    fn store_with_channels_last(&mut self, user: NodeId, x: ValueId) -> Result<ValueId> {
        if let Origin::Node(producer) = *self.graph.origin(x)
            && self.graph.uses(x) == 1
            && self.can_follow(producer)
        {
            return self.follow(producer).map(|()| x);
        }
        let order = image_order(self.graph.ty(x).shape.rank());
        let copy = self.copy(user, x, &order)?;
        self.permute(user, copy, &inverse(&order))
    }

    fn can_follow(&self, id: NodeId) -> bool {
        match &self.graph[id].op {
            Op::Pool {
                pooling: Pooling::ArgMax,
                ..
            } => false,
            op @ (Op::Map(_) | Op::Concat { .. } | Op::Pool { .. }) => self.is_built_in(op),
            _ => false,
        }
    }

    /// Whether the node would otherwise move the channels of a whole image back.
    fn gains_by_following(&self, id: NodeId) -> bool {
        let node = &self.graph[id];
        let result = &self.graph.ty(self.graph[id].outputs[0]).shape;
        let has_channels_last = |&input: &ValueId| {
            let layout = self.storage(input).1;
            let shape = &self.graph.ty(input).shape;
            let is_whole = shape == result || !matches!(node.op, Op::Map(_));
            is_whole
                && shape.rank() > 2
                && shape[1] > 1
                && layout.strides()[1] == 1
                && !layout.is_contiguous()
        };
        self.can_follow(id) && node.inputs.iter().any(has_channels_last)
    }

    /// Makes a node that [can](Self::can_follow) store its result with the channels last.
    fn follow(&mut self, id: NodeId) -> Result<()> {
        let op = self.graph[id].op.clone();
        let inputs = self.graph[id].inputs.clone();
        if let Some(pool) = op.with_channels_last(true) {
            return self.replace(id, pool, inputs);
        }
        let op = match op {
            Op::Concat { axis } => Op::Concat {
                axis: inverse(&image_order(self.rank(id)))[axis],
            },
            map => map,
        };
        let inputs = inputs
            .into_iter()
            .map(|input| self.channels_last(id, input))
            .collect::<Result<_>>()?;
        self.replace(id, op, inputs)
    }

    /// Makes the node a view of `op`, whose result has the channels last.
    fn replace(&mut self, id: NodeId, op: Op, inputs: Vec<ValueId>) -> Result<()> {
        let result = self.graph.insert(id, op, inputs)?;
        self.graph.replace(
            id,
            Op::View(View::Permute(inverse(&image_order(self.rank(id))))),
            result,
        )
    }

    /// The value that holds the data which `value` views, and the layout that planning will give the view.
    fn storage(&self, mut value: ValueId) -> (ValueId, Layout) {
        let mut views = Vec::new();
        while let Some(node) = self.graph.producer(value)
            && let Op::View(view) = &node.op
        {
            views.push((view, value));
            value = node.inputs[0];
        }
        let dense = |value| (value, Layout::contiguous(&self.graph.ty(value).shape));
        views
            .into_iter()
            .rfold(dense(value), |(data, layout), (view, result)| {
                match view.apply(&layout) {
                    Ok(Some(layout)) => (data, layout),
                    _ => dense(result),
                }
            })
    }

    /// A view of a value that broadcasts to the result of `user`, with that result's channels last.
    fn channels_last(&mut self, user: NodeId, mut value: ValueId) -> Result<ValueId> {
        let shape = &self.graph.ty(value).shape;
        let rank = self.rank(user);
        if shape.rank() < rank {
            let padded = [&vec![1; rank - shape.rank()], &shape[..]].concat();
            value = self.view(user, value, View::Reshape(padded.into()))?;
        }
        self.permute(user, value, &image_order(rank))
    }

    fn copy(&mut self, user: NodeId, value: ValueId, order: &[usize]) -> Result<ValueId> {
        let permuted = self.permute(user, value, order)?;
        Ok(self.graph.insert(user, Op::COPY, vec![permuted])?[0])
    }

    fn permute(&mut self, user: NodeId, value: ValueId, order: &[usize]) -> Result<ValueId> {
        self.view(user, value, View::Permute(order.to_vec()))
    }

    fn view(&mut self, user: NodeId, value: ValueId, view: View) -> Result<ValueId> {
        Ok(self.graph.insert(user, Op::View(view), vec![value])?[0])
    }

    fn rank(&self, id: NodeId) -> usize {
        self.graph.ty(self.graph[id].outputs[0]).shape.rank()
    }
}

/// The axes of `[batch, channels, ...]` as `[batch, ..., channels]`.
fn image_order(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// The axes of a filter as `[taps..., channels, filters]`, which is the right operand of a product.
fn filter_order(op: &Op, rank: usize) -> Vec<usize> {
    (2..rank)
        .chain(if matches!(op, Op::Conv { .. }) {
            [1, 0]
        } else {
            [0, 1]
        })
        .collect()
}

fn inverse(order: &[usize]) -> Vec<usize> {
    let mut axes: Vec<_> = (0..order.len()).collect();
    axes.sort_by_key(|&axis| order[axis]);
    axes
}
