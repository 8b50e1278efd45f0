//! Reports of what real devices ran.

use std::time::Duration;

use kernscope::{Benchmark, Bound, DType, Device, Report, Result, Tensor};

use super::assert_says;
use crate::harness::{SteppingTimer, gpu_alone, gpu_without, on_both_alone};

fn quickly<T>(device: &Device, work: impl FnMut() -> Result<T>) -> Result<Report> {
    device.report(Benchmark::new(Duration::ZERO, Duration::ZERO), work)
}

#[test]
fn a_run_is_accounted_for_from_its_plan_to_its_download() {
    on_both_alone(|device| {
        let weights = device.randn([64, 64], 1)?;
        let layer = device.compile(|x| Ok(vec![x[0].matmul(&weights)?.softmax(-1)?]));
        let input = weights.to_host()?;
        let report = quickly(device, || {
            device.download(&[&layer.run(&[&device.upload(&input)?])?[0]])
        })?;

        let first = report.first_run.unwrap();
        let warm = report.accounting;
        assert!(first.plan_ms > 0.0 && first.compile_ms > 0.0, "{first:?}");
        assert!(
            warm.plan_ms + warm.compile_ms == 0.0 && warm.upload_ms > 0.0,
            "{warm:?}"
        );
        assert_eq!(
            (warm.gpu_ms > 0.0, warm.host_ms > 0.0),
            (device.is_gpu(), !device.is_gpu())
        );
        assert!(
            (warm.parts().iter().map(|part| part.1).sum::<f64>() - report.profiled_wall_ms).abs()
                < 1e-6
        );
        for saved in &report.kernels {
            let time = saved.time_ms.unwrap();
            let spread = saved.spread.unwrap();
            assert!(
                0.0 < spread.min_ms && spread.min_ms <= time && time <= spread.p90_ms,
                "{saved:?}"
            );
            let shader = saved.programs[0]
                .shader
                .map(|shader| report.shaders[shader].contains("@compute"));
            assert_eq!(shader, device.is_gpu().then_some(true));
        }
        Ok(())
    });
}

#[test]
fn the_peak_is_split_and_lists_the_results_that_were_still_needed() {
    on_both_alone(|device| {
        let x = device.ones(DType::F32, [256])?;
        let (_, profile) = device.profile(|| {
            let kept = x.exp()?;
            let brief = x.neg()?.slice(0, ..4)?.abs()?;
            drop(brief);
            let square = x.unsqueeze(1)?.mul(&x)?;
            square.slice(0, ..1)?.slice(1, ..1)?.neg().map(drop)?;
            drop(square);
            kept.sqrt()
        })?;
        let memory = Report::from(&profile).memory;
        let live: Vec<_> = memory
            .live
            .iter()
            .map(|tensor| (tensor.kernel, tensor.bytes))
            .collect();
        assert_eq!(
            (memory.kernel, live),
            (Some(4), vec![(3, 1 << 18), (0, 1024), (4, 4)])
        );
        let split = [
            memory.weight_bytes,
            memory.activation_bytes,
            memory.scratch_bytes,
        ];
        assert_eq!(
            (split, split.iter().sum()),
            ([1024, (1 << 18) + 1028, 0], profile.peak_bytes)
        );
        assert_says(
            &format!("{profile:200}"),
            &["weights 1.0 KiB", "f32[256×256] of #3 (256.0 KiB)"],
        );
        Ok(())
    });
}

#[test]
fn a_kernel_that_was_not_fused_says_why() -> Result<()> {
    type Function = fn(&Tensor) -> Result<Vec<Tensor>>;
    let cases: [(Function, &str); 4] = [
        (
            |x| x.matmul(x).and_then(|y| Ok(vec![y.exp()?, y])),
            "is also used elsewhere",
        ),
        (
            |x| Ok(vec![x.softmax(-1)?.exp()?]),
            "the Softmax before it takes no further work",
        ),
        (
            |x| Ok(vec![x.matmul(x)?.slice(0, ..2)?.exp()?]),
            "is first transposed, sliced or broadcast",
        ),
        (
            |x| Ok(vec![x.matmul(&x.neg()?)?.softmax(0)?.matmul(x)?]),
            "the softmax is along the last axis",
        ),
    ];
    let device = gpu_alone();
    let x = device.ones(DType::F32, [16, 16])?;
    let reasons = |report: Report| {
        report
            .kernels
            .into_iter()
            .filter_map(|saved| saved.kernel.unfused)
            .collect()
    };
    for (function, reason) in cases {
        let compiled = device.compile(|x| function(&x[0]));
        let reasons: Vec<_> = reasons(Report::from(&device.profile(|| compiled.run(&[&x]))?.1));
        assert!(
            matches!(&reasons[..], [only] if only.contains(reason)),
            "{reasons:?} for {reason}"
        );
    }

    // The first kernel follows no other, so it could not have been fused.
    SteppingTimer::install(&device);
    let (_, mut profile) = device.profile(|| x.exp()?.neg())?;
    profile.wall = Duration::from_millis(30);
    let report = Report::from(&profile);
    assert_eq!(report.opportunities[0].kernels, [1]);
    assert_eq!(report.opportunities[0].winnable_ms, 20.0);
    assert_says(
        &report.opportunities[0].detail,
        &["It was not fused: it is an eager call"],
    );
    Ok(())
}

#[test]
fn a_kernel_that_declined_is_named_with_its_reason() -> Result<()> {
    let device = gpu_without("matrix_vector");
    let x = device.ones(DType::F32, [1, 64])?;
    let weights = device.ones(DType::F32, [64, 64])?;
    let (_, profile) = device.profile(|| x.matmul(&weights))?;
    let declined = &profile.kernels[0].kernel.declined[0];
    assert_eq!(
        (&*declined.kernel, &*declined.reason),
        ("matrix_vector", "it is disabled")
    );
    assert!(declined.nearly_applied);

    // With this many rows it would not have applied anyway.
    let (_, profile) = device.profile(|| weights.matmul(&weights))?;
    assert!(!profile.kernels[0].kernel.declined[0].nearly_applied);
    Ok(())
}

#[test]
fn measured_peaks_bound_real_kernels() {
    on_both_alone(|device| {
        let peaks = device.peaks(None)?;
        assert_eq!(
            peaks.floor_ms.is_some_and(|floor| floor > 0.0),
            device.is_gpu(),
            "{peaks:?}"
        );

        // Whatever the device, streaming this many elements outlasts a launch several times.
        let count = (peaks.bytes_per_second * peaks.dispatch_ms / 2e3) as usize;
        let large = device.ones(DType::F32, [count])?;
        let small = device.ones(DType::F32, [1])?;
        let (_, profile) = device.profile(|| large.neg().and(small.neg()))?;
        let bounds: Vec<_> = Report::from(&profile)
            .with_peaks(peaks)
            .kernels
            .iter()
            .map(|it| it.bound)
            .collect();
        assert_eq!(
            bounds,
            [Some(Bound::Memory), Some(Bound::Launch)],
            "{peaks}"
        );
        Ok(())
    });
}
