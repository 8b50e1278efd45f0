//! Fusion: a core op with work before and after it, all in one kernel.

use kernscope_tensor::{Result, TensorType};

use super::Op;
use super::attributes::Attributes;
use super::checks::wrong_count;
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, Rounding, Signature, cut_broadcast};
use super::expr::{Expr, Term};

static NO_EPILOGUE: Expr = Expr::IDENTITY;

/// A core op with a prologue, an epilogue or both. [`Op::with_prologue`] and [`Op::with_epilogue`] make one.
///
/// - The *prologue* is an op that computes the core's first input.
/// - The *epilogue* is an expression that is applied to each element of the core's result before it is stored.
///   Its input 0 is that element, not yet rounded to a 16-bit float. Its other inputs are broadcast to the result.
///
/// The inputs are those of the prologue, then the core's that remain, and then the epilogue's that remain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fused {
    prologue: Option<Box<Prologue>>,
    core: Box<Op>,
    epilogue: Expr,
}

/// The op that computes the first input of a fused op's core.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Prologue {
    /// The op, which has one output.
    pub op: Op,
    /// The number of its inputs.
    pub inputs: usize,
}

/// An op's inputs, or anything that is listed per input, by the part of the op that reads them.
#[derive(Debug)]
pub struct InputGroups<'a, T> {
    /// The prologue's inputs.
    pub prologue: &'a [T],
    /// The core's inputs, without the first if a prologue computes that.
    pub core: &'a [T],
    /// The epilogue's inputs from input 1 on.
    pub epilogue: &'a [T],
}

/// The parts of an op. One that is not fused is its own core, and has neither prologue nor epilogue.
impl Op {
    /// The op without any prologue and epilogue.
    pub fn core(&self) -> &Self {
        match self {
            Self::Fused(fused) => &fused.core,
            _ => self,
        }
    }

    /// The prologue, if there is one.
    pub fn prologue(&self) -> Option<&Prologue> {
        match self {
            Self::Fused(fused) => fused.prologue.as_deref(),
            _ => None,
        }
    }

    /// The epilogue, which is the identity if there is none.
    pub fn epilogue(&self) -> &Expr {
        match self {
            Self::Fused(fused) => &fused.epilogue,
            _ => &NO_EPILOGUE,
        }
    }

    /// Whether the core is of a kind that can have a prologue and an epilogue.
    pub fn is_fusable(&self) -> bool {
        self.core_inputs().is_some()
    }

    /// This op with another epilogue, if it is [fusable](Op::is_fusable).
    pub fn with_epilogue(&self, epilogue: Expr) -> Option<Self> {
        let prologue = self.prologue().cloned();
        self.is_fusable()
            .then(|| fuse(prologue, self.core().clone(), epilogue))
    }

    /// This op with a prologue of so many inputs, if it is [fusable](Op::is_fusable). A copy is no prologue.
    pub fn with_prologue(&self, op: Self, inputs: usize) -> Option<Self> {
        let is_copy = op == Self::COPY && inputs == 1;
        let prologue = (!is_copy).then_some(Prologue { op, inputs });
        self.is_fusable()
            .then(|| fuse(prologue, self.core().clone(), self.epilogue().clone()))
    }

    /// The core with its epilogue, whose first input is what any prologue gives.
    #[must_use]
    pub fn without_prologue(&self) -> Self {
        fuse(None, self.core().clone(), self.epilogue().clone())
    }

    /// This op's prologue and epilogue around another core, which is not itself fused.
    #[must_use]
    pub fn with_core(&self, core: Self) -> Self {
        fuse(self.prologue().cloned(), core, self.epilogue().clone())
    }

    /// Groups the inputs by the part that reads them.
    pub fn group_inputs<'a, T>(&self, inputs: &'a [T]) -> InputGroups<'a, T> {
        match self {
            Self::Fused(fused) => fused.group_inputs(inputs),
            _ => InputGroups {
                prologue: &[],
                core: inputs,
                epilogue: &[],
            },
        }
    }

    /// Every function that the op applies to single elements, in order.
    pub fn terms(&self) -> Vec<&Term> {
        let mut terms = match self.prologue() {
            Some(prologue) => prologue.op.terms(),
            None => Vec::new(),
        };
        if let Some(expression) = self.core().definition().signature().expression {
            terms.extend(expression.terms());
        }
        if let Self::Recurrence(recurrence) = self {
            for direction in &recurrence.directions {
                terms.extend(direction.activations.iter().flat_map(Expr::terms));
            }
        }
        terms.extend(self.epilogue().terms());
        terms
    }

    /// The name with every function that is fused into the op, such as `MatMul+Add+Gelu`.
    pub fn fused_name(&self) -> String {
        let mut names = Vec::new();
        if let Some(prologue) = self.prologue() {
            names.push(prologue.op.fused_name());
        }
        let function_name = |term: &Term| term.function.name().to_owned();
        match self.core() {
            Self::Map(expr) if expr.terms().len() > 1 => {
                names.extend(expr.terms().iter().map(function_name));
            }
            core => names.push(core.name().to_owned()),
        }
        names.extend(self.epilogue().terms().iter().map(function_name));
        names.join("+")
    }

    fn core_inputs(&self) -> Option<usize> {
        self.core().definition().signature().fusable_inputs
    }
}

/// Gives the core itself if there is nothing around it, so that an op has only one form.
fn fuse(prologue: Option<Prologue>, core: Op, epilogue: Expr) -> Op {
    if prologue.is_none() && epilogue.terms().is_empty() {
        return core;
    }
    Op::Fused(Fused {
        prologue: prologue.map(Box::new),
        core: Box::new(core),
        epilogue,
    })
}

impl Fused {
    /// If there are too few inputs, the later groups come short, and inference refuses them.
    fn group_inputs<'a, T>(&self, inputs: &'a [T]) -> InputGroups<'a, T> {
        let prologue_count = self.prologue.as_ref().map_or(0, |prologue| prologue.inputs);
        let (prologue, rest) = inputs.split_at(prologue_count.min(inputs.len()));
        let core_count = match self.core.core_inputs() {
            Some(count) if self.prologue.is_some() => count - 1,
            Some(count) => count,
            None => rest.len(),
        };
        let (core, epilogue) = rest.split_at(core_count.min(rest.len()));
        InputGroups {
            prologue,
            core,
            epilogue,
        }
    }

    /// The types of all the core's inputs, with the prologue's result first.
    fn core_types(&self, groups: &InputGroups<'_, TensorType>) -> Result<Vec<TensorType>> {
        let mut types = Vec::with_capacity(1 + groups.core.len());
        if let Some(prologue) = &self.prologue {
            types.push(prologue.op.infer(groups.prologue)?.swap_remove(0));
        }
        types.extend_from_slice(groups.core);
        Ok(types)
    }
}

impl Definition for Fused {
    /// Nothing is fused into an op that a user's kernel replaces.
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        let core = self.core.definition().signature();
        let inputs: &[&str] = if self.prologue.is_some() {
            &["x"]
        } else {
            core.inputs
        };
        Signature::new(core.name, core.kind, inputs)
    }

    fn attributes(&self) -> Attributes {
        self.core.attributes()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let groups = self.group_inputs(inputs);
        if self
            .prologue
            .as_ref()
            .is_some_and(|prologue| prologue.inputs > inputs.len())
        {
            return Err(wrong_count(self.core.name(), inputs));
        }
        let result = self.core.infer(&self.core_types(&groups)?)?.swap_remove(0);
        Ok(vec![self.epilogue.infer_on(result, groups.epilogue)?])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let groups = self.group_inputs(inputs);
        let mut flops = cost::per_element(&outputs[0], self.epilogue.terms().len());
        if let Ok(core_types) = self.core_types(&groups) {
            flops = flops.saturating_add(self.core.cost(&core_types, outputs).flops);
            if let Some(prologue) = &self.prologue {
                let prologue_cost = prologue.op.cost(groups.prologue, &core_types[..1]);
                flops = flops.saturating_add(prologue_cost.flops);
            }
        }
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, inputs: &[TensorType]) -> Rounding {
        let core_types = self.core_types(&self.group_inputs(inputs));
        match core_types.map(|types| self.core.rounding(&types)) {
            Ok(Rounding::SharedSum(length)) => Rounding::SharedSum(length),
            _ => Rounding::PerElement,
        }
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        let groups = self.group_inputs(inputs);
        let core_types = self.core_types(&groups).ok()?;
        let mut axes = self.core.definition().cut(&core_types, rank, axis)?;
        if let Some(prologue) = &self.prologue {
            let prologue_axes = match axes[0] {
                Some(axis) => prologue
                    .op
                    .cut(groups.prologue, &core_types[0].shape, axis)?,
                None => vec![None; prologue.inputs],
            };
            axes.splice(..1, prologue_axes);
        }
        axes.extend(cut_broadcast(groups.epilogue, rank, axis));
        Some(axes)
    }
}
