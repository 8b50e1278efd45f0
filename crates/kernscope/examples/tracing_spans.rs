//! Sends each kernel to a `tracing` subscriber, as a span with its GPU time.

use std::io::{IsTerminal, stdout};

use kernscope::{Device, KernelTotals, Result};
use tracing_subscriber::{filter::LevelFilter, fmt::format::FmtSpan, prelude::*};

fn main() -> Result<()> {
    let totals = KernelTotals::new();
    // A kernel's span closes when its time has come back from the GPU.
    let lines = tracing_subscriber::fmt::layer()
        .with_span_events(FmtSpan::CLOSE)
        .without_time()
        .with_ansi(stdout().is_terminal());
    // Below this level, wgpu and naga log every call.
    tracing_subscriber::registry()
        .with(LevelFilter::INFO)
        .with(lines)
        .with(totals.clone())
        .init();

    let device = Device::best();
    let x = device.randn([128, 128], 1)?;
    tracing::info_span!("request", id = 7).in_scope(|| x.matmul(&x)?.relu()?.sum(..)?.to_host())?;

    for (op, total) in totals.by_op() {
        println!(
            "{op}: {} kernel, gpu_time_ns={}",
            total.count,
            total.gpu_time.as_nanos()
        );
    }
    Ok(())
}
