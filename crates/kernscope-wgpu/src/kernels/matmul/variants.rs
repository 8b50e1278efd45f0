//! The two shaders that multiply tiles, and the sizes of tile in which each comes.

use kernscope_graph::ops::CODES_PER_WORD;
use kernscope_tensor::{DType, Result, bail};

use super::PACKED_DOTS;
use crate::codegen::{ShaderBuilder, shader_type, wgsl};
use crate::device::{Capabilities, MatrixUnits};

/// The `m × n` part of the result that one workgroup computes, and how much of K it takes in each step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct MatmulTile {
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
}

/// One size of a main loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Variant {
    pub(super) tile: MatmulTile,
    /// One thread sums this many rows of the tile. On matrix units, one subgroup sums this many rows of blocks.
    rows: usize,
    /// The same for columns, which a thread counts in vec4s.
    columns: usize,
    pub(super) timing: StepTiming,
}

/// What the estimate of a schedule's time needs to know of a variant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct StepTiming {
    /// The nanoseconds for which one step keeps a compute unit busy. A larger tile reuses each load more.
    pub(super) busy_nanos: usize,
    /// The nanoseconds that it waits for the loads of one step. Workgroups that share it wait together.
    pub(super) latency_nanos: usize,
    /// Starting a tile and storing it takes about as long as this much more K.
    pub(super) overhead_as_k: usize,
}

const fn variant(
    [m, n, k]: [usize; 3],
    [rows, columns]: [usize; 2],
    [busy_nanos, latency_nanos, overhead_as_k]: [usize; 3],
) -> Variant {
    Variant {
        tile: MatmulTile { m, n, k },
        rows,
        columns,
        timing: StepTiming {
            busy_nanos,
            latency_nanos,
            overhead_as_k,
        },
    }
}

// Workgroups that share a compute unit hide each other's waits, but on some drivers they must together keep to
// the memory that one may have. These sizes are the largest that let two, three or four fit 48 KiB.
const TILED: &[Variant] = &[
    variant([64, 128, 16], [8, 2], [620, 240, 40]),
    variant([64, 64, 16], [8, 1], [315, 240, 40]),
    variant([128, 32, 16], [8, 1], [365, 240, 40]),
    variant([32, 64, 32], [4, 1], [375, 240, 40]),
    variant([32, 32, 32], [2, 1], [196, 240, 40]),
];

// Those with longer steps leave room for one or two workgroups. They win where there are no more to share a unit,
// since such a workgroup waits in each step for weights that no cache holds.
const COOPERATIVE: &[Variant] = &[
    variant([128, 128, 32], [4, 4], [330, 350, 175]),
    variant([128, 128, 64], [2, 4], [770, 350, 215]),
    variant([128, 96, 32], [4, 3], [270, 320, 175]),
    variant([128, 96, 64], [2, 3], [570, 350, 215]),
    variant([96, 96, 64], [3, 3], [480, 350, 215]),
    variant([64, 64, 32], [2, 2], [140, 340, 105]),
    variant([64, 64, 64], [2, 2], [380, 110, 170]),
    variant([64, 64, 128], [1, 2], [800, 60, 190]),
    variant([32, 32, 64], [1, 1], [150, 140, 130]),
    variant([32, 32, 128], [1, 1], [390, 50, 200]),
];

/// Registers allow no more workgroups than this on a compute unit.
const MAX_OCCUPANCY: usize = 4;
/// The elements of a block, which is one cooperative matrix or four.
const BLOCK_ELEMENTS: usize = 16 * 16;
const MAX_SUBGROUP_SIZE: usize = 64;
/// GPUs with matrices of 8 × 8 have the registers for a subgroup to multiply this many pairs of blocks in a step.
const MAX_PRODUCTS_OF_SMALL_MATRICES: usize = 8;

/// Codes lie within ±128, so a sum of this many products stays within 2^24, up to which `f32` holds every integer.
pub(crate) const MAX_EXACT_PRODUCTS: usize = 1024;

/// The shader that loops over K.
#[derive(Clone, Copy, Debug)]
pub(crate) enum MainLoop {
    /// `tiled.wgsl`: any type, in registers.
    Tiled,
    /// The same on words of four codes, which have this type in the left operand.
    PackedDots(DType),
    /// `cooperative.wgsl`: `f16` on matrix units.
    Cooperative {
        units: MatrixUnits,
        /// The most threads that a subgroup may have.
        subgroup_size: usize,
        /// If the operands are words of four codes, and not `f16`, the type of the left one's codes.
        codes: Option<DType>,
    },
}

impl MainLoop {
    pub(crate) fn cooperative(capabilities: &Capabilities, dtype: DType) -> Result<Self> {
        let (Some(units), DType::F16) = (capabilities.matrix_units, dtype) else {
            bail!(
                Unsupported,
                "it takes f16, on a device with cooperative matrices"
            );
        };
        Ok(Self::Cooperative {
            units,
            subgroup_size: capabilities.subgroup_sizes.max,
            codes: None,
        })
    }

    pub(crate) fn cooperative_on_codes(capabilities: &Capabilities, codes: DType) -> Result<Self> {
        let Some(units) = capabilities.matrix_units else {
            bail!(Unsupported, "it takes a device with cooperative matrices");
        };
        Ok(Self::Cooperative {
            units,
            subgroup_size: capabilities.subgroup_sizes.max,
            codes: Some(codes),
        })
    }

    /// Whether it runs on matrix units, and so keeps its tiles in `f16`.
    pub(super) fn is_cooperative(self) -> bool {
        matches!(self, Self::Cooperative { .. })
    }

    /// The type of the left operand's codes, if it multiplies words of those.
    pub(super) fn codes(self) -> Option<DType> {
        match self {
            Self::Tiled => None,
            Self::PackedDots(codes) => Some(codes),
            Self::Cooperative { codes, .. } => codes,
        }
    }

    /// Whether matrix units sum codes. A word is then staged as four elements.
    fn unpacks_codes(self) -> bool {
        self.is_cooperative() && self.codes().is_some()
    }

    /// The elements of a shared tile that one k of the operands becomes.
    fn staged_per_k(self) -> usize {
        if self.unpacks_codes() {
            CODES_PER_WORD
        } else {
            1
        }
    }

    /// The most of K that one workgroup may sum.
    pub(super) fn max_split_length(self) -> usize {
        if self.unpacks_codes() {
            MAX_EXACT_PRODUCTS / CODES_PER_WORD
        } else {
            usize::MAX
        }
    }

    /// The variants that the device can run on this type.
    pub(crate) fn variants(self, capabilities: &Capabilities, dtype: DType) -> Vec<Variant> {
        let mut variants = match self {
            Self::Tiled | Self::PackedDots(_) => TILED.to_vec(),
            Self::Cooperative {
                subgroup_size: ..=MAX_SUBGROUP_SIZE,
                ..
            } => COOPERATIVE.to_vec(),
            Self::Cooperative { .. } => Vec::new(),
        };
        if matches!(self, Self::Cooperative { units, .. } if units.size == 8) {
            variants.retain(|variant| {
                let products = variant.rows * variant.columns * variant.tile.k / 16;
                products <= MAX_PRODUCTS_OF_SMALL_MATRICES
            });
        }
        for variant in &mut variants {
            variant.tile.k /= self.staged_per_k();
            variant.timing.overhead_as_k /= self.staged_per_k();
        }
        let limits = &capabilities.limits;
        let max_threads = limits
            .max_compute_invocations_per_workgroup
            .min(limits.max_compute_workgroup_size_x);
        let max_memory = limits.max_compute_workgroup_storage_size as usize;
        variants.retain(|variant| {
            let MatmulTile { m, n, k } = variant.tile;
            let threads = self.threads(variant);
            let loads_evenly =
                (m * k / 4).is_multiple_of(threads) && (n * k / 4).is_multiple_of(threads);
            let memory = self.workgroup_memory(variant, dtype, true);
            loads_evenly && threads <= max_threads as usize && memory <= max_memory
        });
        variants
    }

    /// About how many workgroups run on a compute unit at a time.
    pub(super) fn occupancy(
        self,
        capabilities: &Capabilities,
        variant: &Variant,
        dtype: DType,
    ) -> usize {
        let available = capabilities.limits.max_compute_workgroup_storage_size as usize;
        (available / self.workgroup_memory(variant, dtype, false)).clamp(1, MAX_OCCUPANCY)
    }

    /// The start of a shader, which `tiles.wgsl` and a problem's loads complete.
    pub(super) fn builder<'a>(
        self,
        capabilities: &'a Capabilities,
        variant: &Variant,
    ) -> ShaderBuilder<'a> {
        let file = match self {
            Self::Tiled | Self::PackedDots(_) => wgsl!("tiled"),
            Self::Cooperative { .. } => wgsl!("cooperative"),
        };
        let MatmulTile { m, n, k } = variant.tile;
        let mut builder = ShaderBuilder::new(capabilities, file);
        if let Self::Cooperative { units, .. } = self {
            let sizes = capabilities.subgroup_sizes;
            builder.use_matrix_units(units);
            builder.flag("SUBGROUP_SIZE_VARIES", sizes.min != sizes.max);
            builder.constant("STAGED_K", k * self.staged_per_k());
        }
        builder.variable("CODES", self.codes().is_some());
        if let Some(codes) = self.codes() {
            builder.flag("UNSIGNED_CODES", codes == DType::U8);
            builder.include(if self.is_cooperative() {
                wgsl!("code_tiles")
            } else {
                PACKED_DOTS
            });
        }
        builder.label(format!("{} {m}x{n}", file.name));
        builder.constant("TILE_M", m);
        builder.constant("TILE_N", n);
        builder.constant("TILE_K", k);
        builder.constant("ROWS", variant.rows);
        builder.constant("COLUMNS", variant.columns);
        builder.constant("WORKGROUP_SIZE", self.threads(variant));
        builder
    }

    pub(super) fn threads(self, variant: &Variant) -> usize {
        let results = variant.tile.m * variant.tile.n;
        let pieces = variant.rows * variant.columns;
        match self {
            Self::Tiled | Self::PackedDots(_) => results / (pieces * 4),
            Self::Cooperative { subgroup_size, .. } => {
                results / (pieces * BLOCK_ELEMENTS) * subgroup_size
            }
        }
    }

    /// The bytes of the shader's workgroup arrays. A right operand that is stored by column needs some more.
    fn workgroup_memory(self, variant: &Variant, dtype: DType, b_by_column: bool) -> usize {
        let MatmulTile { m, n, k } = variant.tile;
        let k = k * self.staged_per_k();
        let operands = (m + n) * k;
        match self {
            Self::Tiled | Self::PackedDots(_) => {
                let padding = if b_by_column { 32 + 4 * k } else { 32 };
                shader_type(dtype).size() * (operands + padding)
            }
            Self::Cooperative { subgroup_size, .. } => {
                let rows_of_b = if b_by_column { n.max(k) } else { k };
                let padding = 8 * (m + rows_of_b);
                let subgroups = self.threads(variant) / subgroup_size;
                2 * (operands + padding) + 4 * BLOCK_ELEMENTS * subgroups
            }
        }
    }
}
