//! Each op as a function of dense host tensors.

mod attention;
mod draw;
mod elements;
mod elementwise;
mod int8;
mod linear_attention;
mod matmul;
mod movement;
mod packed;
mod quantisation;
mod recurrence;
mod resample;
mod rows;
mod suppression;
mod windows;

use kernscope_graph::{Op, ops};
use kernscope_tensor::{DType, HostTensor, Result, TensorType, ensure};

/// Whether [`evaluate`] computes ops of this kind.
pub fn can_evaluate(op: &Op) -> bool {
    match op {
        Op::Custom(custom) => custom.has_reference(),
        _ => true,
    }
}

/// Validates and computes an op.
pub fn evaluate(op: &Op, inputs: &[HostTensor]) -> Result<Vec<HostTensor>> {
    let types = op.infer(&types_of(inputs))?;
    if types.iter().all(|ty| ty.bytes() == 0) {
        let empty = |ty| HostTensor::from_bytes(ty, Vec::new());
        return types.into_iter().map(empty).collect();
    }
    compute(op, inputs, &types)
}

/// Computes a valid matmul of floats, fused or not, from inputs in which its one right matrix is transposed.
pub(crate) fn evaluate_with_transpose(
    op: &Op,
    inputs: &[HostTensor],
    ty: &TensorType,
) -> Result<HostTensor> {
    let core = |operands: &[HostTensor], ty: TensorType| {
        matmul::matmul_with_transpose(&operands[0], &operands[1], &ty)
    };
    match op {
        Op::Fused(_) => fused(op, inputs, ty, core),
        _ => core(inputs, ty.clone()),
    }
}

/// Computes an op whose inputs are valid. A float result of a fusable op or a map may be asked for in a wider type.
fn compute(op: &Op, inputs: &[HostTensor], types: &[TensorType]) -> Result<Vec<HostTensor>> {
    let ty = &types[0];
    let result = match op {
        Op::View(view) => movement::view(view, &inputs[0]),
        Op::Map(expr) => elementwise::map(expr, inputs, ty),
        Op::Bitcast(_) => inputs[0].reinterpret(ty.clone()),
        Op::Range(_) => elementwise::range(&inputs[0], &inputs[1], ty),
        Op::Concat(op) => movement::concat(inputs, op.axis, ty),
        Op::Gather(op) => movement::gather(&inputs[0], &inputs[1], op.axis, ty),
        Op::TakeAlong(op) => movement::take_along(&inputs[0], &inputs[1], op.axis, ty),
        Op::Resample(op) => resample::resample(op, inputs, ty),
        Op::Scatter(op) => {
            movement::scatter(&inputs[0], &inputs[1], &inputs[2], op.axis, op.reduction)
        }
        Op::DynamicUpdateSlice(op) => {
            movement::dynamic_update_slice(&inputs[0], &inputs[1], &inputs[2], op.axis)
        }
        Op::Reduce(op) => rows::reduce(&inputs[0], op.reduction, &op.axes, ty),
        Op::ArgReduce(op) => rows::arg_reduce(&inputs[0], op.axis, op.greatest, ty),
        Op::Scan(op) => rows::scan(&inputs[0], op.reduction, op.axis),
        Op::ArgSort(op) => rows::arg_sort(&inputs[0], op.axis, op.descending),
        Op::TopK(op) => rows::top_k(op, &inputs[0]),
        Op::Draw(op) => draw::draw(*op, inputs, ty),
        Op::MatMul(_) => matmul::matmul(&inputs[0], &inputs[1], ty),
        Op::QuantisedMatMul(op) => packed::quantised_matmul(op, inputs, ty),
        Op::ExpertMatMul(op) => packed::expert_matmul(op, inputs, ty),
        Op::Int8MatMul(_) => int8::matmul(&inputs[0], &inputs[1], ty),
        Op::Int8Conv(op) => int8::conv(&op.0, &inputs[0], &inputs[1], ty),
        Op::DynamicQuantise(_) => return int8::dynamic_quantise(&inputs[0], types),
        Op::Conv(op) => windows::in_layout(op.channels_last, ty, |ty| {
            windows::conv(&inputs[0], &inputs[1], &op.slides, ty)
        }),
        Op::ConvTranspose(op) => windows::in_layout(op.channels_last, ty, |ty| {
            windows::conv_transpose(&inputs[0], &inputs[1], &op.slides, op.groups, ty)
        }),
        Op::Pool(op) => windows::in_layout(op.channels_last, ty, |ty| {
            windows::pool(&inputs[0], op.pooling, &op.slides, ty)
        }),
        Op::Softmax(op) => rows::softmax(&inputs[0], op.axis),
        Op::Norm(op) => rows::norm(op, &inputs[0], ty),
        Op::GroupNorm(op) => rows::group_norm(op, &inputs[0], ty),
        Op::Attention(op) => attention::attention(op, inputs, ty),
        Op::LinearAttention(op) => linear_attention::linear_attention(op, inputs, ty),
        Op::Recurrence(op) => recurrence::recurrence(op, inputs, ty),
        Op::NonMaxSuppression(_) => {
            suppression::non_max_suppression(&inputs[0], &inputs[1], &inputs[2], ty)
        }
        Op::TensorStatistics(_) => rows::statistics(&inputs[0]),
        Op::Custom(custom) => return run_reference(custom, inputs, types),
        Op::Fused(_) => fused(op, inputs, ty, |core_inputs, unrounded| {
            Ok(compute(op.core(), core_inputs, &[unrounded])?.swap_remove(0))
        }),
    };
    Ok(vec![result?])
}

/// Computes the prologue, the core and the epilogue in turn.
fn fused(
    op: &Op,
    inputs: &[HostTensor],
    ty: &TensorType,
    core: impl FnOnce(&[HostTensor], TensorType) -> Result<HostTensor>,
) -> Result<HostTensor> {
    let groups = op.group_inputs(inputs);
    let mut core_inputs = groups.core.to_vec();
    if let Some(prologue) = op.prologue() {
        let mut types = prologue.op.infer(&types_of(groups.prologue))?;
        // The operands of a matmul have one type, but a norm takes its input unrounded.
        if let Op::Norm(_) | Op::GroupNorm(_) = op.core() {
            types[0].dtype = types[0].dtype.arithmetic();
        }
        let first = match types[0].bytes() {
            0 => HostTensor::from_bytes(types.swap_remove(0), Vec::new())?,
            _ => compute(&prologue.op, groups.prologue, &types)?.swap_remove(0),
        };
        core_inputs.insert(0, first);
    }
    let sum_type = match op.core() {
        Op::Int8MatMul(_) | Op::Int8Conv(_) => DType::I32,
        _ => core_inputs[0].dtype().arithmetic(),
    };
    let unrounded = TensorType::new(sum_type, &ty.shape);
    let result = [core(&core_inputs, unrounded)?];
    elementwise::map(op.epilogue(), &[&result, groups.epilogue].concat(), ty)
}

fn run_reference(
    custom: &ops::Custom,
    inputs: &[HostTensor],
    types: &[TensorType],
) -> Result<Vec<HostTensor>> {
    let outputs = custom.run_reference(inputs)?;
    let returned = types_of(&outputs);
    ensure!(
        returned == types,
        "its CPU reference returned {}, but its shape rule says {}",
        listed(&returned),
        listed(types)
    );
    Ok(outputs)
}

fn types_of(tensors: &[HostTensor]) -> Vec<TensorType> {
    tensors.iter().map(|tensor| tensor.ty().clone()).collect()
}

fn listed(types: &[TensorType]) -> String {
    let names: Vec<_> = types.iter().map(ToString::to_string).collect();
    names.join(", ")
}
