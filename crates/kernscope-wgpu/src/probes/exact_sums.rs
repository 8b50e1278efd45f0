//! Proves that a device's cooperative matrices sum whole numbers exactly, before 8-bit codes are multiplied on them.
//!
//! An `f32` can hold every such sum, but no API says how a matrix unit rounds, and some keep fewer bits.

use std::sync::Arc;

use kernscope_graph::ops::{self, CODES_PER_WORD};
use kernscope_registry::{Backend, Buffer, Call, Input};
use kernscope_tensor::{DType, HostTensor, Result, TensorType, bail, error};

use super::lanes;
use super::run::run_plan;
use crate::codegen::LaunchPlanner;
use crate::execution::Executor;
use crate::kernels::matmul::MAX_EXACT_PRODUCTS;

/// The rows and the columns of the result, which has several tiles.
const SIDE: usize = 72;

/// Declines with the cause, unless `suspect` gives the exact product of codes that make the longest sums hard.
pub(crate) fn check(executor: &Arc<Executor>, suspect: LaunchPlanner) -> Result<()> {
    compare_with_host(executor, suspect).map_err(|cause| {
        error!(
            Unsupported,
            "this driver's cooperative matrices fail their check on integers: {cause}"
        )
    })
}

fn compare_with_host(executor: &Arc<Executor>, suspect: LaunchPlanner) -> Result<()> {
    if !lanes::are_consecutive(executor) {
        bail!(
            Unsupported,
            "its subgroups are not full runs of consecutive threads"
        );
    }
    let mut random = fastrand::Rng::with_seed(1);
    let rows: Vec<_> = (0..SIDE).map(|row| line(row, &mut random)).collect();
    let columns: Vec<_> = (0..SIDE).map(|column| line(column, &mut random)).collect();
    let words_per_column = MAX_EXACT_PRODUCTS / CODES_PER_WORD;
    let mut words = Vec::new();
    for word in 0..words_per_column {
        for column in &columns {
            words.extend_from_slice(&column[word * CODES_PER_WORD..][..CODES_PER_WORD]);
        }
    }

    let types = [
        TensorType::new(DType::I8, [SIDE, MAX_EXACT_PRODUCTS]),
        TensorType::new(DType::I32, [words_per_column, SIDE]),
    ];
    let call = Call::new(
        ops::Int8MatMul.into(),
        types.iter().map(Input::dense).collect(),
    )?;
    // Split-K would shorten the sums that are on trial.
    let mut capabilities = executor.capabilities.clone();
    capabilities.switches.turn_off("slices");
    let plan = suspect(&capabilities, &call)?;
    let inputs = [upload(executor, &rows.concat())?, upload(executor, &words)?];
    let result_type = call.outputs()[0].clone();
    let bytes = run_plan(executor, plan, &inputs, result_type.bytes())?;

    let sums = HostTensor::from_bytes(result_type, bytes)?.to_vec::<i32>()?;
    for (index, &sum) in sums.iter().enumerate() {
        let factors = rows[index / SIDE].iter().zip(&columns[index % SIDE]);
        let exact: i32 = factors.map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
        if sum != exact {
            bail!(Unsupported, "a sum is {sum}, not {exact}");
        }
    }
    Ok(())
}

/// A row or a column. Among their products are sums that near 2^24 with either sign, that then take small terms, and
/// that cancel.
fn line(number: usize, random: &mut fastrand::Rng) -> Vec<i8> {
    let code = |k: usize| match number % 4 {
        0 => random.i8(-128..-124),
        1 => random.i8(124..),
        2 if k < MAX_EXACT_PRODUCTS * 3 / 4 => random.i8(124..),
        2 => random.i8(-1..=1),
        _ => random.i8(..),
    };
    (0..MAX_EXACT_PRODUCTS).map(code).collect()
}

fn upload(executor: &Executor, codes: &[i8]) -> Result<Buffer> {
    let tensor = HostTensor::new(codes, [codes.len()])?;
    let buffer = executor.allocate_for_probe(codes.len())?;
    executor.write(&buffer, tensor.bytes())?;
    Ok(buffer)
}
