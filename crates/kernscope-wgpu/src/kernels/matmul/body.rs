//! The two shaders that multiply tiles, and the sizes in which each comes.

use kernscope_registry::Call;
use kernscope_tensor::{DType, Result, bail};

use crate::codegen::{ShaderBuilder, shader_type, wgsl};
use crate::device::Capabilities;

/// The part of a product that one workgroup computes, and the terms that it takes at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tile {
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) depth: usize,
}

/// One size of a body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Variant {
    pub(super) tile: Tile,
    /// The rows and columns of the tile that one thread sums, as quads, or one subgroup, as blocks.
    share: [usize; 2],
    /// The nanoseconds for which a slab keeps a compute unit busy. A larger tile reuses each load more.
    pub(super) work: usize,
}

const fn variant([m, n, depth]: [usize; 3], share: [usize; 2], work: usize) -> Variant {
    Variant {
        tile: Tile { m, n, depth },
        share,
        work,
    }
}

// Workgroups that share a compute unit hide each other's waits, but on some drivers they must together keep to
// the memory that one may have. These sizes are the largest that let two, three or four fit 48 KiB.
const TILED: &[Variant] = &[
    variant([64, 128, 16], [8, 2], 620),
    variant([64, 64, 16], [8, 1], 315),
    variant([128, 32, 16], [8, 1], 365),
    variant([32, 64, 32], [4, 1], 375),
    variant([32, 32, 32], [2, 1], 196),
];

const COOPERATIVE: &[Variant] = &[
    variant([128, 128, 32], [4, 4], 385),
    variant([128, 96, 32], [4, 3], 320),
    variant([64, 64, 32], [2, 2], 105),
    variant([32, 32, 64], [1, 1], 105),
];

/// Registers allow no more workgroups than this on a compute unit.
const MOST_RESIDENTS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Body {
    /// Any type, in registers.
    Tiled,
    /// `f16` on matrix units, with subgroups of this size.
    Cooperative(usize),
}

impl Body {
    pub(super) fn cooperative(capabilities: &Capabilities, call: &Call) -> Result<Self> {
        let (Some(subgroup), DType::F16) = (capabilities.matrix_subgroup, call.inputs()[0].dtype)
        else {
            bail!(
                Unsupported,
                "it takes f16, on a device with 16×16 cooperative matrices"
            );
        };
        Ok(Self::Cooperative(subgroup))
    }

    /// Whether operands stay `f16`.
    pub(super) fn is_half(self) -> bool {
        matches!(self, Self::Cooperative(_))
    }

    /// The nanoseconds that a compute unit waits for a slab. Workgroups that share the unit wait together.
    pub(super) fn wait(self) -> f64 {
        if self.is_half() { 350.0 } else { 240.0 }
    }

    /// Starting and delivering a tile takes about as long as summing this many terms.
    pub(super) fn overhead_terms(self) -> usize {
        if self.is_half() { 112 } else { 40 }
    }

    /// The variants that the device can run on this type.
    pub(crate) fn variants(self, capabilities: &Capabilities, dtype: DType) -> Vec<Variant> {
        let limits = &capabilities.limits;
        let most_threads = limits
            .max_compute_invocations_per_workgroup
            .min(limits.max_compute_workgroup_size_x);
        let fits = |variant: &Variant| {
            let Tile { m, n, depth } = variant.tile;
            let threads = self.threads(variant);
            threads <= most_threads as usize
                && !matches!(self, Self::Cooperative(subgroup) if subgroup > 64)
                && [m, n]
                    .iter()
                    .all(|side| (side * depth / 4).is_multiple_of(threads))
                && self.workgroup_memory(variant, dtype, true)
                    <= limits.max_compute_workgroup_storage_size as usize
        };
        if self.is_half() { COOPERATIVE } else { TILED }
            .iter()
            .copied()
            .filter(fits)
            .collect()
    }

    /// About how many workgroups run on a compute unit at a time.
    pub(super) fn residents(
        self,
        capabilities: &Capabilities,
        variant: &Variant,
        dtype: DType,
    ) -> usize {
        let available = capabilities.limits.max_compute_workgroup_storage_size as usize;
        (available / self.workgroup_memory(variant, dtype, false)).clamp(1, MOST_RESIDENTS)
    }

    /// The start of a shader, which `tiles.wgsl` and a problem's loaders complete.
    pub(super) fn source<'a>(
        self,
        capabilities: &'a Capabilities,
        variant: &Variant,
    ) -> ShaderBuilder<'a> {
        let file = if self.is_half() {
            wgsl!("cooperative")
        } else {
            wgsl!("tiled")
        };
        let Tile { m, n, depth } = variant.tile;
        let [rows, columns] = variant.share;
        let mut source = ShaderBuilder::new(capabilities, file);
        source.label(format_args!("{} {m}x{n}", file.name));
        if self.is_half() {
            source.use_matrix_units();
        }
        let sizes = [
            ("TILE_M", m),
            ("TILE_N", n),
            ("DEPTH", depth),
            ("ROWS", rows),
            ("COLUMNS", columns),
        ];
        sizes
            .into_iter()
            .for_each(|(name, size)| source.constant(name, size));
        source.constant("GROUP", self.threads(variant));
        source
    }

    fn threads(
        self,
        &Variant {
            tile,
            share: [rows, columns],
            ..
        }: &Variant,
    ) -> usize {
        let shares = tile.m * tile.n / (rows * columns);
        match self {
            Self::Tiled => shares / 4,
            Self::Cooperative(subgroup) => shares / 256 * subgroup,
        }
    }

    /// In bytes. Operands that are stored by column need some more.
    fn workgroup_memory(self, variant: &Variant, dtype: DType, by_column: bool) -> usize {
        let Tile { m, n, depth } = variant.tile;
        let padding = match self {
            Self::Tiled => 32 + if by_column { 4 * depth } else { 0 },
            Self::Cooperative(_) => 8 * (m + if by_column { n.max(depth) } else { depth }),
        };
        let elements = (m + n) * depth + padding;
        match self {
            Self::Tiled => shader_type(dtype).size() * elements,
            Self::Cooperative(subgroup) => 2 * elements + self.threads(variant) / subgroup * 1024,
        }
    }
}
