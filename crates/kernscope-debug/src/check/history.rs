//! What is known of a bad value on its way through the model, and whether its use shows it to be a mask.

use kernscope_graph::{Function, Op, OpKind};

/// A fault's position in the list of all that a check has met.
pub(super) type FaultId = usize;

/// Why a value that is not finite may still be meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Doubt {
    /// -Inf among the numbers of an input, which may be a bias plus a mask.
    Input,
    /// -Inf among the numbers of a weight, or a constant with no finite value, such as the bound in `clip(x, 0, inf)`.
    Constant,
    /// -Inf from a number that looked like a finite mask. It is a fault if it reaches an output with no softmax after it.
    Overflow,
}

/// What has happened to a fault's values so far.
#[derive(Clone, Copy, Default)]
pub(super) struct History {
    /// It is `None` for a value that is surely bad.
    pub(super) doubt: Option<Doubt>,
    /// Whether something was added to its infinities, as scores are added to a mask.
    is_added: bool,
    /// Whether its infinities have ended as a mask's do: as weights of zero, or in the NaN of a fully masked row.
    pub(super) has_masked: bool,
    /// Whether it was not followed to the end. It then counts as affecting the outputs.
    pub(super) is_lost: bool,
    /// Whether it decided a shape or a branch.
    pub(super) steers: bool,
}

impl History {
    pub(super) fn new(doubt: Option<Doubt>) -> Self {
        Self {
            doubt,
            ..Self::default()
        }
    }

    /// Notes that an op reads the infinities of a doubtful value. Returns whether that is a proper use of them, so
    /// that the op's finite results are unharmed.
    pub(super) fn note_use(&mut self, op: &Op) -> bool {
        let terms = op.terms();
        let Some(term) = terms.first() else {
            return op.kind() == OpKind::Ranking;
        };
        let is_constant = self.doubt == Some(Doubt::Constant);
        match term.function {
            Function::Add | Function::Sub => {
                self.is_added = true;
                true
            }
            Function::Exp | Function::Sigmoid if self.is_added || is_constant => {
                self.has_masked = true;
                true
            }
            // These find the masked positions.
            Function::Equal | Function::NotEqual | Function::IsInf | Function::IsNan => true,
            // Some models clamp masked scores to the lowest finite number.
            Function::Maximum => self.is_added || is_constant,
            Function::Div => false,
            _ => is_constant,
        }
    }

    /// Whether it has been used as a mask, so that its -Inf may be in an output, as after a log-softmax.
    pub(super) fn is_mask(&self) -> bool {
        self.has_masked || (self.is_added && self.doubt == Some(Doubt::Constant))
    }
}
