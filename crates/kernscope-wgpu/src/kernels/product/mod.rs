//! Matrix products and convolutions: a portable kernel, and one for `f16` on matrix units.

mod convolution;
mod phases;
mod problem;
pub(super) mod quantised;

pub(super) use convolution::direct;
use kernscope_registry::Call;
use kernscope_tensor::{DType, Result, bail, error};
use problem::{Problem, Tile};

use crate::capabilities::Capabilities;
use crate::codegen::{Source, carrier, wgsl};
use crate::program::Recipe;

/// One way to run a kernel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Variant {
    tile: Tile,
    /// The rows and the quads of the tile that one thread sums. The cooperative kernel has no such choice.
    share: [usize; 2],
    /// Its speed on a full device, in percent of the kernel's best. A larger tile reuses each load more.
    speed: usize,
}

const fn variant([m, n, depth]: [usize; 3], share: [usize; 2], speed: usize) -> Variant {
    Variant { tile: Tile { m, n, depth }, share, speed }
}

pub(super) const TILED: &[Variant] = &[
    variant([128, 128, 16], [8, 2], 100),
    variant([64, 64, 16], [8, 1], 88),
    variant([128, 32, 16], [8, 1], 70),
    variant([32, 32, 32], [2, 1], 40),
];

pub(super) const COOPERATIVE: &[Variant] = &[
    variant([128, 128, 32], [0, 0], 100),
    variant([64, 64, 32], [0, 0], 55),
    variant([32, 32, 64], [0, 0], 30),
];

pub(super) fn tiled(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    tiled_among(TILED, capabilities, call)
}

pub(super) fn cooperative(capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    cooperative_among(COOPERATIVE, capabilities, call)
}

pub(super) fn tiled_among(variants: &[Variant], capabilities: &Capabilities, call: &Call) -> Result<Recipe> {
    let problem = Problem::new(call)?;
    let [pad_a, pad_b] = problem.transposed().map(|transposed| 4 * usize::from(transposed));
    let size = carrier(call.inputs()[0].dtype).size();
    let memory = |Tile { m, n, depth }| size * (m * (depth + pad_a) + depth * (n + pad_b));
    let Variant { tile, share: [rows, quads], .. } = fastest(variants, capabilities, &problem, memory)?;

    let mut source = Source::new(capabilities, wgsl!("tiled"));
    source.label(format_args!("tiled {}x{}", tile.m, tile.n));
    source.constant("ROWS", rows);
    source.constant("QUADS", quads);
    Ok(problem.dispatch(source, tile, false)?.into())
}

pub(super) fn cooperative_among(
    variants: &[Variant],
    capabilities: &Capabilities,
    call: &Call,
) -> Result<Recipe> {
    let (Some(subgroup), DType::F16) = (capabilities.matrix_subgroup, call.inputs()[0].dtype) else {
        bail!(Unsupported, "it takes f16, on a device with 16×16 cooperative matrices");
    };
    let problem = Problem::new(call)?;
    // Wider strips would take a workgroup past 32 KiB, and then only one fits a compute unit at a time.
    let strip_width = |n: usize| (n / 2).min(32);
    let memory = |Tile { m, n, depth }| 2 * (m * (depth + 8) + depth * (n + 8)) + 256 * (strip_width(n) + 4);
    let Variant { tile, .. } = fastest(variants, capabilities, &problem, memory)?;

    let mut source = Source::new(capabilities, wgsl!("cooperative"));
    source.label(format_args!("cooperative {}x{}", tile.m, tile.n));
    source.constant("SUBGROUP", subgroup);
    source.constant("STRIP_WIDTH", strip_width(tile.n));
    Ok(problem.dispatch(source, tile, true)?.into())
}

/// Estimates each variant's time as the work of the busiest compute unit. That counts against a large tile
/// both what it wastes past the edges and the units that it leaves idle.
fn fastest(
    variants: &[Variant],
    capabilities: &Capabilities,
    problem: &Problem<'_>,
    workgroup_memory: impl Fn(Tile) -> usize,
) -> Result<Variant> {
    let available = capabilities.limits.max_compute_workgroup_storage_size as usize;
    let time = |&Variant { tile, speed, .. }: &Variant| {
        problem.workgroups(tile).div_ceil(capabilities.compute_units) * tile.m * tile.n / speed
    };
    let fitting = variants.iter().copied().filter(|variant| workgroup_memory(variant.tile) <= available);
    fitting
        .min_by_key(time)
        .ok_or_else(|| error!(Unsupported, "no tile fits {available} bytes of workgroup memory"))
}
