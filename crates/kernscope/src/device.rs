//! Opening a device, and what can be asked of it.

use std::{fmt, sync::Arc};

use kernscope_cpu::CpuBackend;
use kernscope_graph::{CustomOp, Tensor};
use kernscope_registry::{Backend, Memory};
use kernscope_runtime::Engine;
use kernscope_tensor::{HostTensor, Result, TensorType, error};
use kernscope_wgpu::{Adapter, DeviceTest, Gpu, GpuOptions, WgslKernel, wgpu};
use parking_lot::RwLock;

/// A GPU, or the CPU reference backend. Clones are the same device, and any thread may use one.
///
/// Both kinds behave alike. The CPU backend is written to be obviously right, not to be fast.
#[derive(Clone)]
pub struct Device {
    engine: Arc<Engine>,
    pub(crate) gpu: Option<Arc<Gpu>>,
    custom_ops: Arc<RwLock<Vec<CustomOp>>>,
}

/// Opening a device.
impl Device {
    /// The best GPU if one opens, and otherwise the CPU. [`Device::is_gpu`] tells which it was.
    pub fn best() -> Self {
        Self::gpu().unwrap_or_else(|_| Self::cpu())
    }

    /// The best adapter, which may be a software driver.
    pub fn gpu() -> Result<Self> {
        Self::gpu_with(&GpuOptions::new())
    }

    /// A chosen adapter, or one with fewer features than it has.
    pub fn gpu_with(options: &GpuOptions) -> Result<Self> {
        Gpu::open(options).map(Self::on_gpu)
    }

    /// The reference backend.
    pub fn cpu() -> Self {
        let engine = Engine::new(
            "cpu",
            Arc::new(CpuBackend::default()),
            CpuBackend::registry(),
        );
        Self {
            engine,
            gpu: None,
            custom_ops: Arc::default(),
        }
    }

    /// Shares the caller's own wgpu device, which `adapter` opened.
    ///
    /// Kernels use the features and limits that it was opened with; times need `TIMESTAMP_QUERY`. Its
    /// error handler and its callback for loss are left as they are.
    pub fn from_wgpu(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self::on_gpu(Gpu::from_wgpu(adapter, device, queue))
    }

    /// The adapters of this machine, best first.
    pub fn adapters() -> Vec<Adapter> {
        kernscope_wgpu::adapters()
    }

    /// Tests every kernel on the GPU that the options open, against the CPU backend.
    ///
    /// A kernel that fails is a finding, which names what to disable. An error means that the test could not run.
    pub fn test_gpu(options: &GpuOptions) -> Result<DeviceTest> {
        DeviceTest::run(options, kernscope_cpu::evaluate)
    }

    /// The adapter's name, or `cpu`.
    pub fn name(&self) -> &str {
        self.engine.name()
    }

    /// The name and version of the driver. The CPU has none.
    pub(crate) fn driver(&self) -> String {
        self.gpu
            .as_ref()
            .map(|gpu| gpu.driver())
            .unwrap_or_default()
    }

    /// Whether kernels run through wgpu.
    pub fn is_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// Whether they do so on a driver that computes on the CPU, such as Mesa's lavapipe. The CPU backend is none.
    pub fn is_software(&self) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| gpu.is_software())
    }

    fn on_gpu(gpu: Arc<Gpu>) -> Self {
        let engine = Engine::new(gpu.name(), gpu.clone(), gpu.registry());
        Self {
            engine,
            gpu: Some(gpu),
            custom_ops: Arc::default(),
        }
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }
}

/// Work and memory.
impl Device {
    /// Queues a copy of a host tensor to the device.
    pub fn upload(&self, value: &HostTensor) -> Result<Tensor> {
        self.engine.upload(value)
    }

    /// Copies tensors to the host, with one wait for all of them.
    #[track_caller]
    pub fn download(&self, tensors: &[&Tensor]) -> Result<Vec<HostTensor>> {
        self.engine.download(tensors)
    }

    /// Starts all queued work, so that the device does it while the host does something else.
    pub fn submit(&self) -> Result<()> {
        self.engine.submit()
    }

    /// Blocks until all queued work is done. Its log lines and spans are then complete.
    pub fn wait(&self) -> Result<()> {
        self.engine.wait()
    }

    /// The live tensors, and the memory that they take.
    pub fn memory(&self) -> Memory {
        self.engine.memory()
    }

    /// Waits for queued work, and returns to the system the memory that is only kept for reuse.
    pub fn trim(&self) {
        self.engine.trim();
    }

    /// With `strict`, an op that this GPU cannot compute is an error. By default it runs on the host, which
    /// has to wait for its inputs.
    pub fn set_strict(&self, strict: bool) {
        self.engine.set_strict(strict);
    }
}

/// Users' kernels.
impl Device {
    /// Compiles a kernel and ranks it above all others. Models can then use its op.
    ///
    /// A broken shader is an error that points into its file, and changes nothing. The CPU backend checks
    /// the shader too, but runs the op's reference, or the built-in op.
    pub fn register(&self, kernel: &WgslKernel) -> Result<()> {
        match &self.gpu {
            Some(gpu) => self.engine.register(kernel.compile(gpu)?),
            None => kernel.validate()?,
        }
        kernel
            .custom_op()
            .into_iter()
            .for_each(|op| self.register_op(op));
        Ok(())
    }

    /// Lets models that are loaded from now on use an op that has only a CPU reference.
    pub fn register_op(&self, op: &CustomOp) {
        let mut ops = self.custom_ops.write();
        ops.retain(|other| other.name() != op.name());
        ops.push(op.clone());
    }

    #[cfg(feature = "onnx")]
    pub(crate) fn custom_ops(&self) -> Vec<CustomOp> {
        self.custom_ops.read().clone()
    }
}

/// Sharing data with other wgpu code. Both copies stay on the GPU, move whole 4-byte words, and are submitted
/// before the call returns, so they fall between the caller's earlier and later submissions.
impl Device {
    /// The wgpu device and queue, unless this is the CPU.
    pub fn wgpu(&self) -> Option<(&wgpu::Device, &wgpu::Queue)> {
        self.gpu.as_ref().map(|gpu| gpu.wgpu())
    }

    /// A tensor of the dense, row-major elements at the start of a buffer with the usage `COPY_SRC`.
    pub fn tensor_from_buffer(&self, buffer: &wgpu::Buffer, ty: &TensorType) -> Result<Tensor> {
        ty.shape.check()?;
        Ok(self
            .engine
            .adopt(ty, self.require_gpu()?.import(buffer, ty.bytes())?))
    }

    /// Writes a tensor's elements densely to the start of a buffer with the usage `COPY_DST`.
    #[track_caller]
    pub fn copy_to_buffer(&self, tensor: &Tensor, buffer: &wgpu::Buffer) -> Result<()> {
        self.require_gpu()?
            .export(&self.engine.expose(tensor)?, buffer, tensor.ty().bytes())
    }

    /// The same tensor with dense elements, and the wgpu buffer at whose start they lie, with no copy where it was
    /// dense already. The buffer goes to other tensors once that one is dropped.
    #[track_caller]
    pub fn lend_buffer(&self, tensor: &Tensor) -> Result<(Tensor, wgpu::Buffer)> {
        let dense = self.engine.expose(tensor)?;
        let buffer = self.require_gpu()?.lend(&dense, tensor.ty().bytes())?;
        Ok((self.engine.adopt(tensor.ty(), dense), buffer))
    }

    /// A new tensor and its wgpu buffer, which the caller must fill before it uses the tensor.
    pub fn lend_new_buffer(&self, ty: &TensorType) -> Result<(Tensor, wgpu::Buffer)> {
        ty.shape.check()?;
        let gpu = self.require_gpu()?;
        let unfilled = gpu.allocate(ty.bytes())?;
        let buffer = gpu.lend(&unfilled, ty.bytes())?;
        Ok((self.engine.adopt(ty, unfilled), buffer))
    }

    fn require_gpu(&self) -> Result<&Gpu> {
        self.gpu
            .as_deref()
            .ok_or_else(|| error!(Unsupported, "the CPU backend cannot reach a wgpu buffer"))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}
