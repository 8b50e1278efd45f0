//! Functions of tensors that run as fused plans.

use std::fmt;

use kernscope_graph::{Recorder, Tensor, Value, builder};
use kernscope_runtime::{PlanCache, PlanOptions};
use kernscope_tensor::{Result, TensorType};

use crate::Device;

/// A function that [`Device::compile`] made. It is `Send` and `Sync` if its closure is.
pub struct Compiled<F> {
    function: F,
    plans: PlanCache,
}

/// Compiling.
impl Device {
    /// Turns a closure over the tensor API into a function that runs as a fused plan.
    ///
    /// The closure is called once for each new set of input types, on placeholders. Tensors that it captures
    /// or makes are constants of the plan. If it reads a value that depends on an input, each run waits
    /// for that value, and the closure is called again whenever it is a new one.
    ///
    /// ```
    /// let device = kernscope::Device::best();
    /// let weights = device.randn([8, 4], 1)?;
    /// let bias = device.randn([4], 2)?;
    /// let layer = device.compile(|x| Ok(vec![x[0].matmul(&weights)?.add(&bias)?.gelu()?]));
    ///
    /// let x = device.randn([3, 8], 3)?;
    /// let (y, profile) = device.profile(|| layer.run(&[&x]))?;
    /// assert_eq!(*y[0].shape(), [3, 4]);
    /// assert_eq!(profile.kernels[0].kernel.name, "MatMul+Add+Gelu");
    /// # Ok::<(), kernscope::Error>(())
    /// ```
    pub fn compile<F: Fn(&[Tensor]) -> Result<Vec<Tensor>>>(&self, function: F) -> Compiled<F> {
        Compiled {
            function,
            plans: PlanCache::new(self.engine().clone(), PlanOptions::default()),
        }
    }
}

impl<F: Fn(&[Tensor]) -> Result<Vec<Tensor>>> Compiled<F> {
    /// Queues a run and returns its outputs. Inside another compiled function, it becomes part of that one.
    #[track_caller]
    pub fn run(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        if inputs.iter().any(|input| builder::is_recorded(input)) {
            return (self.function)(&inputs.iter().copied().cloned().collect::<Vec<_>>());
        }
        let inputs: Vec<_> = inputs.iter().map(|&input| input.clone().into()).collect();
        let run = self.plans.run(&inputs, |_, placeholders| {
            Ok((self.function)(&flatten(placeholders))?
                .into_iter()
                .map(Value::from)
                .collect())
        })?;
        Ok(flatten(&run.outputs))
    }
}

/// The types of a function's results for inputs of the given types. No device is needed, and nothing is computed.
///
/// The function is called on placeholders, which cannot be read. It fails as it would on real inputs of those types.
///
/// ```
/// use kernscope::{DType, TensorType, infer_types};
///
/// let inputs = [[3, 8], [8, 4]].map(|shape| TensorType::new(DType::F32, shape));
/// let outputs = infer_types(&inputs, |x| Ok(vec![x[0].matmul(&x[1])?.gt(0)?]))?;
/// assert_eq!(outputs, [TensorType::new(DType::Bool, [3, 4])]);
/// assert!(infer_types(&inputs, |x| Ok(vec![x[1].matmul(&x[0])?])).is_err());
/// # Ok::<(), kernscope::Error>(())
/// ```
pub fn infer_types(
    inputs: &[TensorType],
    function: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<TensorType>> {
    let recorder = Recorder::without_folding();
    let placeholders = inputs.iter().map(|ty| recorder.input(ty.clone()));
    let outputs = function(&placeholders.collect::<Result<Vec<_>>>()?)?;
    Ok(outputs.iter().map(|output| output.ty().clone()).collect())
}

fn flatten(values: &[Value]) -> Vec<Tensor> {
    values.iter().flat_map(Value::tensors).cloned().collect()
}

impl<F> fmt::Debug for Compiled<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").finish_non_exhaustive()
    }
}
