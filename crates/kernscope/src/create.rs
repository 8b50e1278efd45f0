//! Making tensors.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Element, HostTensor, Result, Scalar, Shape, TensorType, ensure};

use crate::Device;

/// Making tensors. Each is filled on the host and then queued for upload.
impl Device {
    /// A tensor of values that are given in row-major order.
    pub fn tensor<T: Element>(&self, values: &[T], shape: impl Into<Shape>) -> Result<Tensor> {
        self.upload(&HostTensor::new(values, shape)?)
    }

    /// A tensor with the same value everywhere. The shape `[]` makes a scalar.
    pub fn full<T: Element>(&self, value: T, shape: impl Into<Shape>) -> Result<Tensor> {
        self.generate(TensorType::new(T::DTYPE, shape), |_| value.into())
    }

    /// A tensor of zeros.
    pub fn zeros(&self, dtype: DType, shape: impl Into<Shape>) -> Result<Tensor> {
        self.generate(TensorType::new(dtype, shape), |_| Scalar::Int(0))
    }

    /// A tensor of ones.
    pub fn ones(&self, dtype: DType, shape: impl Into<Shape>) -> Result<Tensor> {
        self.generate(TensorType::new(dtype, shape), |_| Scalar::Int(1))
    }

    /// The vector 0, 1, 2 and so on, of `count` elements.
    pub fn arange(&self, dtype: DType, count: usize) -> Result<Tensor> {
        let last = Scalar::Int(count.saturating_sub(1) as i128);
        ensure!(
            last.fits(dtype),
            "a range up to {last} does not fit {dtype}"
        );
        self.generate(TensorType::new(dtype, [count]), |index| {
            Scalar::Int(index as i128)
        })
    }

    /// `f32` values from the standard normal distribution. A seed gives the same values on every device.
    pub fn randn(&self, shape: impl Into<Shape>, seed: u64) -> Result<Tensor> {
        let mut random = fastrand::Rng::with_seed(seed);
        // The Box–Muller transform.
        self.generate(TensorType::new(DType::F32, shape), |_| {
            let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
            Scalar::Float(radius * (std::f64::consts::TAU * random.f64()).cos())
        })
    }

    fn generate(&self, ty: TensorType, element: impl FnMut(usize) -> Scalar) -> Result<Tensor> {
        let values = (0..ty.shape.elements()).map(element);
        self.upload(&HostTensor::from_scalars(ty, values)?)
    }
}
