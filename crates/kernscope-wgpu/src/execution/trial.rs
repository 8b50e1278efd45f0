//! Runs programs on made-up inputs, to compare their results and their times.

use std::time::Duration;

use kernscope_profiler::clock::Instant;
use kernscope_registry::{Backend, Buffer, Call, Input, Program};
use kernscope_tensor::{Bytes, DType, HostTensor, Result, Scalar, TensorType, Tolerance};

use super::executor::Executor;

/// Inputs repeat after this many elements. It is a prime, so that no two rows are alike.
const PERIOD: usize = 4099;

/// Buffers for a call that has one output and takes no indices.
pub(crate) struct Trial<'a> {
    executor: &'a Executor,
    inputs: Vec<Buffer>,
    output: [Buffer; 1],
    ty: &'a TensorType,
}

impl<'a> Trial<'a> {
    pub(crate) fn new(executor: &'a Executor, call: &'a Call) -> Result<Self> {
        let inputs = call
            .inputs()
            .iter()
            .zip(1..)
            .map(|(input, seed)| executor.upload(&made_up(input, seed)?));
        let ty = &call.outputs()[0];
        Ok(Self {
            executor,
            inputs: inputs.collect::<Result<_>>()?,
            output: [executor.allocate(ty.bytes())?],
            ty,
        })
    }

    /// What the program computes. An element that it does not write has all bits set, which is NaN.
    pub(crate) fn result(&self, program: &dyn Program) -> Result<HostTensor> {
        self.executor
            .write(&self.output[0], &Bytes::from(vec![0xff; self.ty.bytes()]))?;
        program.dispatch(&self.inputs, &self.output, None)?;
        let data = self.executor.read(&self.output[0], self.ty.bytes())?;
        self.executor.submit(true)?;
        HostTensor::from_bytes(self.ty.clone(), kernscope_platform::block_on(data)?)
    }

    /// The time of several runs in a row, with the host's part in them.
    pub(crate) fn time(&self, program: &dyn Program, runs: u32) -> Result<Duration> {
        let start = Instant::now();
        (0..runs).try_for_each(|_| program.dispatch(&self.inputs, &self.output, None).map(drop))?;
        self.executor.submit(true).map(|()| start.elapsed())
    }
}

/// Fails unless two results of a trial differ by no more than their rounding.
pub(crate) fn compare(actual: &HostTensor, expected: &HostTensor) -> Result<()> {
    if actual.bytes() == expected.bytes() {
        return Ok(());
    }
    let relative = match expected.dtype() {
        DType::BF16 => 1.0 / 128.0,
        DType::F16 => 1.0 / 1024.0,
        _ => 1e-5,
    };
    Tolerance {
        absolute: 1e-5,
        relative,
    }
    .check(actual, expected)
    .map(drop)
}

/// Values with so few digits that their products sum exactly in any order.
fn made_up(input: &Input, seed: u64) -> Result<Bytes> {
    let mut random = fastrand::Rng::with_seed(seed);
    let values = (0..PERIOD).map(|_| match input.dtype.is_float() {
        true => Scalar::from(f64::from(random.i8(-8..=8)) / 8.0),
        false => Scalar::from(random.i64(0..4)),
    });
    let period = HostTensor::from_scalars(TensorType::new(input.dtype, [PERIOD]), values)?;
    let mut bytes = period.bytes().repeat(input.layout.span().div_ceil(PERIOD));
    bytes.truncate(input.layout.span() * input.dtype.size());
    Ok(bytes.into())
}
