//! A call with its inputs, and the comparison of a program's results for it with the reference's.

use std::fmt;

use kernscope_graph::Op;
use kernscope_platform::block_on;
use kernscope_registry::{Backend, Call, Input, Program};
use kernscope_tensor::{Bytes, DType, HostTensor, Result, Scalar, Tolerance};

use crate::execution::Executor;

/// Computes an op on the CPU.
pub type ReferenceKernels = fn(&Op, &[HostTensor]) -> Result<Vec<HostTensor>>;

pub(super) struct Sample {
    pub(super) call: Call,
    /// The data that each of the call's inputs is a view of.
    data: Vec<HostTensor>,
}

impl Sample {
    pub(super) fn new(op: impl Into<Op>, inputs: Vec<HostTensor>) -> Result<Self> {
        let views = inputs.iter().map(|input| Input::dense(input.ty()));
        Ok(Self {
            call: Call::new(op.into(), views.collect())?,
            data: inputs,
        })
    }

    /// The same sample, in which the first two axes of an input, a matrix, have changed places.
    pub(super) fn transposing(self, input: usize) -> Result<Self> {
        let mut views = self.call.inputs().to_vec();
        views[input].layout = views[input].layout.move_to_end(&[0])?;
        Ok(Self {
            call: Call::new(self.call.op().clone(), views)?,
            data: self.data,
        })
    }

    pub(super) fn expected(&self, reference: ReferenceKernels) -> Result<Vec<HostTensor>> {
        let mut inputs = Vec::new();
        for (data, view) in self.data.iter().zip(self.call.inputs()) {
            inputs.push(data.view(&view.layout)?);
        }
        reference(self.call.op(), &inputs)
    }

    /// Fails unless the program gives the expected outputs, within rounding.
    pub(super) fn check(
        &self,
        executor: &Executor,
        program: &dyn Program,
        expected: &[HostTensor],
    ) -> Result<()> {
        let mut inputs = Vec::new();
        for data in &self.data {
            inputs.push(executor.upload(data.bytes())?);
        }
        let mut outputs = Vec::new();
        for ty in self.call.outputs() {
            // An element that the program does not write stays NaN.
            outputs.push(executor.upload(&Bytes::from(vec![0xff; ty.bytes()]))?);
        }
        let deferred_check = program.dispatch(&inputs, &outputs, None)?;
        for (output, expected) in outputs.iter().zip(expected) {
            let data = executor.read(output, expected.bytes().len())?;
            executor.submit(true)?;
            let actual = HostTensor::from_bytes(expected.ty().clone(), block_on(data)?)?;
            tolerance(expected).check(&actual, expected)?;
        }
        deferred_check
            .and_then(|check| check.outcome())
            .unwrap_or(Ok(()))
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs = self.call.inputs().iter();
        let types: Vec<_> = inputs.map(|input| input.ty().to_string()).collect();
        write!(f, "{} of {}", self.call.op().name(), types.join(", "))
    }
}

/// A sum that cancels keeps the rounding errors of its terms, so the tolerance follows the largest element.
fn tolerance(expected: &HostTensor) -> Tolerance {
    let share = match expected.dtype() {
        DType::F16 => 2e-3,
        _ => 5e-5,
    };
    let values = expected.scalars().map(Scalar::to_f64);
    let finite_sizes = values.map(f64::abs).filter(|size| size.is_finite());
    Tolerance {
        absolute: share * finite_sizes.fold(0.0, f64::max),
        relative: 0.0,
    }
}
