//! Writes an expression term by term, together with the values that are its inputs.

use kernscope_graph::{Arg, Expr, Function, ValueId};

pub(super) struct FormulaWriter {
    pub(super) expr: Expr,
    /// Its inputs from input 1 on. Input 0 is what the formula is applied to.
    pub(super) others: Vec<ValueId>,
}

impl FormulaWriter {
    pub(super) const SUBJECT: Arg = Arg::Input(0);

    pub(super) fn new() -> Self {
        Self {
            expr: Expr::IDENTITY,
            others: Vec::new(),
        }
    }

    pub(super) fn input(&mut self, value: ValueId) -> Arg {
        self.others.push(value);
        Arg::Input(self.others.len())
    }

    /// Adds a term, which is the result unless another follows.
    pub(super) fn apply<const ARITY: usize>(
        &mut self,
        function: Function,
        args: [Arg; ARITY],
    ) -> Arg {
        let in_order: Vec<_> = (0..ARITY).map(Arg::Input).collect();
        let term = Expr::new(function, in_order);
        self.expr.append(&term, |index| args[index])
    }
}
