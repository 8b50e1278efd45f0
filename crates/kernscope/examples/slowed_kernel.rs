//! Slows one kernel of a network on purpose, and checks that a report and a diff both point at it alone.

use std::time::Duration;

use kernscope::{Benchmark, Device, Diff, Dispatch, Report, Result, Wgsl, WgslKernel};

/// A softmax whose threads each add up their whole row, as many times as they are told to.
const SLOW_SOFTMAX: &str = "
    struct Work { columns: u32, rounds: u32 }

    @group(0) @binding(0) var<storage, read> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @group(0) @binding(2) var<uniform> work: Work;

    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        let row = id.x - id.x % work.columns;
        var sum = 0.0;
        for (var i = 0u; i < work.rounds * work.columns; i++) {
            sum += exp(x[row + i % work.columns] - x[id.x]);
        }
        y[id.x] = f32(work.rounds) / sum;
    }";
const CLASSES: usize = 64;

fn main() -> Result<()> {
    let device = Device::gpu()?;
    let first = measure(&device, None)?;
    let peaks = device.peaks_for(&first, None)?;
    assert!(
        first.gpu_ms.is_some(),
        "this needs an adapter with timestamps"
    );
    let same = Diff::new(&first, &measure(&Device::gpu()?, None)?);
    println!("Two profiles of one build:\n\n{same}\n");

    // How much waste it takes to outweigh the other kernels, and the host's part of a run, depends on the device.
    let softmax_ms = |report: &Report| report.kernels.last().and_then(|saved| saved.time_ms);
    let mut rounds = 1;
    let mut slowed = first.clone();
    while softmax_ms(&slowed).is_some_and(|time| time < slowed.wall_ms / 2.0) {
        slowed = measure(&Device::gpu()?, Some(rounds))?.with_peaks(peaks);
        rounds *= 4;
    }
    let diff = Diff::new(&first, &slowed);
    println!("With a slowed softmax:\n\n{slowed}\n\nAgainst the first profile:\n\n{diff}");

    let regressions: Vec<_> = diff.regressions().map(|change| &change.name).collect();
    assert!(slowed.opportunities[0].title.starts_with("Softmax") && regressions[0] == "Softmax");
    if device.is_software() {
        println!(
            "\nA software adapter shares its cores with other programs, so false alarms are not checked."
        );
    } else {
        assert_eq!(
            (regressions.len(), same.worst_percent()),
            (1, None),
            "noise was taken for change"
        );
    }
    Ok(())
}

/// Each measurement has a device of its own, and so its own buffers and pipelines, as another process would.
fn measure(device: &Device, rounds: Option<u32>) -> Result<Report> {
    if let Some(rounds) = rounds {
        let kernel = WgslKernel::replacing("Softmax", Wgsl::new("slow_softmax.wgsl", SLOW_SOFTMAX));
        device.register(&kernel.dispatch(move |call| {
            let elements = call.outputs[0].shape.elements();
            Ok(Dispatch::threads([elements, 1, 1]).uniform(&[CLASSES as u32, rounds]))
        }))?;
    }
    let weights = |shape: [usize; 2], seed| device.randn(shape, seed)? / 16.0;
    let up = weights([128, 256], 1)?;
    let down = weights([256, 128], 2)?;
    let head = weights([128, CLASSES], 3)?;
    let network = device.compile(|inputs| {
        let mut x = inputs[0].clone();
        for _ in 0..2 {
            x = x
                .matmul(&up)?
                .gelu()?
                .matmul(&down)?
                .add(&x)?
                .layer_norm(-1, None, None, 1e-5)?;
        }
        Ok(vec![x.matmul(&head)?.softmax(-1)?])
    });
    // Only a real GPU has a clock to raise.
    let length = Duration::from_millis(if device.is_software() { 100 } else { 1000 });
    let x = device.randn([128, 128], 4)?;
    device.report(Benchmark::new(length, length), || network.run(&[&x]))
}
