//! Joins the recipes of the pieces into one.

use kernscope_graph::{Expr, Op};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Result, Shape};

use super::cutting::{self, Piece};
use super::part::Part;
use super::seams;
use crate::capabilities::Capabilities;
use crate::codegen::Operand;
use crate::kernels::{best, indexing, map};
use crate::program::{LaunchPlan, Slot};

/// Pieces run one after another, so they share scratch buffers: the first is for the report of faults, then there
/// is one for a copy of each operand, and then come those of a piece's own recipe.
pub(super) struct Assembly<'a> {
    capabilities: &'a Capabilities,
    pub(super) recipe: LaunchPlan,
}

impl<'a> Assembly<'a> {
    pub(super) fn new(capabilities: &'a Capabilities) -> Self {
        Self {
            capabilities,
            recipe: LaunchPlan::default(),
        }
    }

    /// An elementwise op reads and writes any views, so it needs no copies.
    pub(super) fn map(&mut self, expr: &Expr, inputs: &[Part], output: &Part) -> Result<()> {
        let shape = output.view.shape();
        let spread = |part: &Part| Ok(part.seen_as(part.view.layout.broadcast(shape)?));
        let whole = inputs
            .iter()
            .chain([output])
            .map(spread)
            .collect::<Result<Piece>>()?;
        // With one axis, no row lies across the end of a page.
        let flat = Shape::from([shape.elements()]);
        let flatten = |part: &Part| Some(part.seen_as(part.view.layout.reshape(&flat).ok()??));
        let whole = whole
            .iter()
            .map(flatten)
            .collect::<Option<Piece>>()
            .unwrap_or(whole);

        let seams = seams::elementwise(whole.len(), whole[0].view.shape().rank());
        for piece in cutting::to_pages(whole, &seams, self.capabilities.page_bytes)? {
            let views = self.views(&piece)?;
            let (inputs, output) = (&views[..inputs.len()], &views[inputs.len()]);
            self.append(
                map::onto(
                    self.capabilities,
                    expr,
                    inputs,
                    output,
                    Operand::with_neighbours,
                )?,
                &piece,
            );
        }
        Ok(())
    }

    pub(super) fn concat(&mut self, axis: usize, inputs: &[Part], output: &Part) -> Result<()> {
        let mut start = 0;
        for input in inputs.iter().filter(|input| input.view.shape()[axis] > 0) {
            let size = input.view.shape()[axis];
            self.copy(input, &output.slice(axis, start, size)?)?;
            start += size;
        }
        Ok(())
    }

    pub(super) fn gather(&mut self, axis: usize, whole: Piece) -> Result<()> {
        let table = whole[0].view.shape();
        let indices = whole[1].view.shape();
        let entries = table[axis];
        let seams = seams::gather(axis, table.rank(), indices.rank());
        for piece in cutting::to_pages(whole, &seams, self.capabilities.page_bytes)? {
            let views = self.views(&piece)?;
            let held = [piece[0].corner[axis], entries];
            let recipe = indexing::pick(
                self.capabilities,
                [0, 1, 2].map(|at| &views[at]),
                axis,
                Some(held),
            )?;
            self.append(recipe, &piece);
        }
        Ok(())
    }

    /// Any other kernel writes a dense output from the start of a buffer, so that goes through a copy, as does each
    /// input that lies in several pages.
    pub(super) fn call(&mut self, op: &Op, mut piece: Piece) -> Result<()> {
        let last = piece.len() - 1;
        for (at, input) in piece[..last].iter_mut().enumerate() {
            if !input.is_in_one_page(self.capabilities.page_bytes) {
                let copy = self.stand_in(at, input);
                self.copy(input, &copy)?;
                *input = copy;
            }
        }
        let result = self.stand_in(last, &piece[last]);
        let output = std::mem::replace(&mut piece[last], result);
        let call = Call::new(op.clone(), self.views(&piece[..last])?)?;
        self.append(best(self.capabilities, &call)?, &piece);
        self.copy(&piece[last], &output)
    }

    fn copy(&mut self, from: &Part, to: &Part) -> Result<()> {
        self.map(&Expr::IDENTITY, std::slice::from_ref(from), to)
    }

    /// Scratch memory for a dense copy of an operand.
    fn stand_in(&mut self, operand: usize, part: &Part) -> Part {
        let ty = part.view.ty();
        Part::new(self.scratch(1 + operand, ty.bytes()), Input::dense(&ty))
    }

    fn scratch(&mut self, index: usize, bytes: usize) -> Slot {
        let sizes = &mut self.recipe.scratch;
        sizes.resize(sizes.len().max(index + 1), 0);
        sizes[index] = bytes.max(sizes[index]);
        Slot::Scratch(index)
    }

    fn views(&self, parts: &[Part]) -> Result<Vec<Input>> {
        parts
            .iter()
            .map(|part| part.in_its_page(self.capabilities.page_bytes))
            .collect()
    }

    /// Adds a recipe that was made for the piece's views, with its bindings moved to where those are.
    fn append(
        &mut self,
        LaunchPlan {
            shaders,
            scratch,
            judge,
            ..
        }: LaunchPlan,
        piece: &Piece,
    ) {
        let reports = judge.is_some();
        let page_bytes = self.capabilities.page_bytes;
        let shared = |index| {
            if reports && index == 0 {
                0
            } else {
                1 + piece.len() + index
            }
        };
        let scratch: Vec<_> = scratch
            .into_iter()
            .enumerate()
            .map(|(index, bytes)| self.scratch(shared(index), bytes))
            .collect();
        // A recipe that reports starts by clearing its report, which would lose the faults of earlier pieces.
        let is_cleared = reports && self.recipe.judge.is_some();
        self.recipe.judge = self.recipe.judge.take().or(judge);
        let place = |part: &Part| (part.slot, part.page(page_bytes));
        for mut shader in shaders.into_iter().skip(is_cleared.into()) {
            for binding in &mut shader.bindings {
                (binding.slot, binding.page) = match binding.slot {
                    Slot::Input(at) => place(&piece[at]),
                    Slot::Output(_) => place(&piece[piece.len() - 1]),
                    Slot::Scratch(index) => (scratch[index], 0),
                };
            }
            self.recipe.shaders.push(shader);
        }
    }
}
