//! A built-in shader that the driver rejects gives way to the next kernel.
//!
//! Nearly all of them have 256 threads, and the tiled matmul has fewer. So a device that allows only 128 rejects
//! them when their pipelines are made, as a driver with a fault would.

use std::time::Duration;

use kernscope::wgpu::{Features, Limits};
use kernscope::{
    Benchmark, DType, Declined, Device, ErrorKind, Report, Result, Tensor, Wgsl, WgslKernel,
};

use crate::harness::{Application, assert_error, assert_values};

fn narrow_device() -> Device {
    let limits = Limits {
        max_compute_invocations_per_workgroup: 128,
        ..Limits::defaults()
    };
    Application::open_within(Features::empty(), limits).kernscope()
}

fn report_of(device: &Device, work: impl Fn() -> Result<Tensor>) -> Result<Report> {
    device.report(Benchmark::new(Duration::ZERO, Duration::ZERO), work)
}

fn warning(report: &Report) -> &str {
    let mut warnings = report.warnings.iter();
    let found = warnings.find(|warning| warning.title == "shader rejected");
    &found.unwrap().detail
}

#[test]
fn the_next_kernel_takes_the_call_and_the_profile_says_so() -> Result<()> {
    let device = narrow_device();
    let row = device.tensor(&[1.0_f32, 2.0], [1, 2])?;
    let weights = device.tensor(&[1.0_f32, 10.0, 100.0, 1000.0], [2, 2])?;
    assert_values(&row.matmul(&weights)?, &[1, 2], &[201.0, 2010.0]);

    let report = report_of(&device, || row.matmul(&weights))?;
    let kernel = &report.kernels[0].kernel;
    assert_eq!(kernel.on_host, None);
    assert_eq!(kernel.declined[0].kernel, "matrix_vector");
    let reason = &kernel.declined[0].reason;
    assert!(reason.starts_with(Declined::REJECTED), "{reason}");
    assert!(reason.contains("128"), "{reason}");
    assert!(warning(&report).starts_with("the driver did not compile matrix_vector, so 1 kernel"));
    Ok(())
}

#[test]
fn with_no_kernel_left_the_host_takes_it() -> Result<()> {
    let device = narrow_device();
    let x = device.tensor(&[1.0_f32, -2.0], [2])?;
    assert_values(&x.neg()?, &[2], &[-1.0, 2.0]);
    let report = report_of(&device, || x.neg())?;
    assert!(warning(&report).contains("did not compile map,"));

    device.set_strict(true);
    assert_error(
        x.cast(DType::I32),
        ErrorKind::Unsupported,
        &[Declined::REJECTED],
    );
    Ok(())
}

#[test]
fn a_users_kernel_stays_an_error() {
    let text = "
        @group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(256)
        fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = -x[id.x]; }";
    let kernel = WgslKernel::replacing("Neg", Wgsl::new("neg.wgsl", text));
    assert_error(
        narrow_device().register(&kernel),
        ErrorKind::Shader,
        &["neg.wgsl"],
    );
}
