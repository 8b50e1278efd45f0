//! Runs programs on made-up inputs, to compare their results and their times.

use std::time::Duration;

use kernscope_platform::block_on;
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
    outputs: [Buffer; 1],
    output_type: &'a TensorType,
}

impl<'a> Trial<'a> {
    pub(crate) fn new(executor: &'a Executor, call: &'a Call) -> Result<Self> {
        let mut inputs = Vec::new();
        for (seed, input) in (1..).zip(call.inputs()) {
            inputs.push(executor.upload(&made_up_data(input, seed)?)?);
        }
        let output_type = &call.outputs()[0];
        Ok(Self {
            executor,
            inputs,
            outputs: [executor.allocate(output_type.bytes())?],
            output_type,
        })
    }

    /// What the program computes. An element that it does not write has all bits set, which is NaN.
    pub(crate) fn result(&self, program: &dyn Program) -> Result<HostTensor> {
        let [output] = &self.outputs;
        let size = self.output_type.bytes();
        self.executor
            .write(output, &Bytes::from(vec![0xff; size]))?;
        let check = program.dispatch(&self.inputs, &self.outputs, None)?;
        let data = self.executor.read(output, size)?;
        self.executor.submit(true)?;
        if let Some(outcome) = check.and_then(|check| check.outcome()) {
            outcome?;
        }
        HostTensor::from_bytes(self.output_type.clone(), block_on(data)?)
    }

    /// The time of several runs in a row, with the host's part in them.
    pub(crate) fn time(&self, program: &dyn Program, runs: u32) -> Result<Duration> {
        let start = Instant::now();
        for _ in 0..runs {
            program.dispatch(&self.inputs, &self.outputs, None)?;
        }
        self.executor.submit(true)?;
        Ok(start.elapsed())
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
    let tolerance = Tolerance {
        absolute: 1e-5,
        relative,
    };
    tolerance.check(actual, expected)?;
    Ok(())
}

/// Values with so few digits that their products sum exactly in any order.
fn made_up_data(input: &Input, seed: u64) -> Result<Bytes> {
    let mut random = fastrand::Rng::with_seed(seed);
    let values = (0..PERIOD).map(|_| {
        if input.dtype.is_float() {
            Scalar::from(f64::from(random.i8(-8..=8)) / 8.0)
        } else {
            Scalar::from(random.i64(0..4))
        }
    });
    let period = HostTensor::from_scalars(TensorType::new(input.dtype, [PERIOD]), values)?;
    let elements = input.layout.span();
    let mut bytes = period.bytes().repeat(elements.div_ceil(PERIOD));
    bytes.truncate(elements * input.dtype.size());
    Ok(bytes.into())
}
