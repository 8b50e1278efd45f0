//! Chooses how a product is spread over the device, from an estimate of each way's time.
//!
//! The times are those of one large GPU. Only their ratios matter, and a tuner can do without them.

use std::fmt;

use kernscope_tensor::{DType, Result, error};

use super::body::{Body, Tile, Variant};
use super::problem::{Form, Problem, Sizes};
use crate::device::{Capabilities, Technique};

/// The nanoseconds of the dispatch that adds up slices, and of each partial sum on one compute unit.
const ADDING: [f64; 2] = [3000.0, 0.3];
const SLICES: [usize; 10] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];

/// A product by weights with up to this many rows is most likely a sequence, whose length will change.
const FEW_ROWS: usize = 512;
/// All such lengths take the shaders that suit this one, so that a new length compiles nothing...
const USUAL_ROWS: usize = 128;
/// ...unless that makes them this many times as slow.
const TOLERATED: f64 = 2.1;

/// One way to run a product.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub(crate) body: Body,
    pub(crate) variant: Variant,
    /// Into how many parts the terms are split at most, so that few tiles still fill the device. A second
    /// dispatch then adds up the parts. The shaders are the same for every number.
    pub(crate) slices: Option<usize>,
}

impl Schedule {
    /// The number of slices that have terms, and the terms in each but the last.
    pub(super) fn split(&self, terms: usize) -> [usize; 2] {
        let each = terms
            .div_ceil(self.slices.unwrap_or(1))
            .max(1)
            .next_multiple_of(self.variant.tile.depth);
        [terms.div_ceil(each).max(1), each]
    }

    pub(super) fn workgroups(&self, Sizes { batches, m, n, k }: Sizes) -> usize {
        let factors = [
            m.div_ceil(self.variant.tile.m),
            n.div_ceil(self.variant.tile.n),
            self.split(k)[0],
        ];
        factors.into_iter().fold(batches, usize::saturating_mul)
    }

    fn has_shaders_of(&self, other: &Self) -> bool {
        self.variant == other.variant && self.slices.is_some() == other.slices.is_some()
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tile { m, n, depth } = self.variant.tile;
        write!(f, "{m}x{n}x{depth}")?;
        self.slices
            .map_or(Ok(()), |slices| write!(f, " in {slices} slices"))
    }
}

pub(super) struct Scheduler<'a> {
    capabilities: &'a Capabilities,
    body: Body,
    dtype: DType,
    sizes: Sizes,
    rows_may_change: bool,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(capabilities: &'a Capabilities, body: Body, problem: &Problem<'_>) -> Self {
        // A filter of one tap is a plain product, whose rows have the axes of an image.
        let is_image = problem.result.rank() > 3 || matches!(problem.form, Form::Convolution(_));
        let sizes = problem.sizes();
        let rows_may_change = !is_image && sizes.batches == 1 && sizes.m <= FEW_ROWS;
        Self {
            capabilities,
            body,
            dtype: problem.call.inputs()[0].dtype,
            sizes,
            rows_may_change,
        }
    }

    pub(super) fn best(&self) -> Result<Schedule> {
        let ranked = self.ranked(self.sizes);
        let &(least, fastest) = ranked
            .first()
            .ok_or_else(|| error!(Unsupported, "no tile fits the device"))?;
        if !self.rows_may_change {
            return Ok(fastest);
        }
        let usual = self.ranked(Sizes {
            m: USUAL_ROWS,
            ..self.sizes
        })[0]
            .1;
        let mut tolerable = ranked
            .iter()
            .take_while(|(time, _)| *time <= TOLERATED * least);
        Ok(tolerable
            .find(|(_, other)| other.has_shaders_of(&usual))
            .map_or(fastest, |found| found.1))
    }

    /// A few schedules for each shader, but for those that no error of the estimate would make the fastest.
    pub(super) fn promising(&self) -> Vec<Schedule> {
        let ranked = self.ranked(self.sizes);
        let mut chosen = Vec::new();
        for &(time, schedule) in &ranked {
            let alike = chosen
                .iter()
                .filter(|other| schedule.has_shaders_of(other))
                .count();
            if time <= 2.5 * ranked[0].0 && alike < 3 && schedule.slices != Some(1) {
                chosen.push(schedule);
            }
        }
        chosen
    }

    /// Every schedule with its time, fastest first.
    fn ranked(&self, sizes: Sizes) -> Vec<(f64, Schedule)> {
        let counts = if self.capabilities.switches.allows(Technique::SplitK) {
            &SLICES[..]
        } else {
            &[]
        };
        let mut all = Vec::new();
        for variant in self.body.variants(self.capabilities, self.dtype) {
            let counts = counts
                .iter()
                .filter(|&&count| count * variant.tile.depth <= sizes.k)
                .copied();
            let schedules = [None].into_iter().chain(counts.map(Some));
            let schedules = schedules.map(|slices| Schedule {
                body: self.body,
                variant,
                slices,
            });
            all.extend(schedules.map(|schedule| (self.time(schedule, sizes), schedule)));
        }
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all
    }

    /// The time of the busiest compute unit. That counts against a large tile both what it wastes past the
    /// edges and the units that it leaves idle.
    fn time(&self, schedule: Schedule, sizes: Sizes) -> f64 {
        let Variant { tile, work, .. } = schedule.variant;
        let units = self.capabilities.compute_units;
        let [slices, terms] = schedule.split(sizes.k);
        let queued = schedule.workgroups(sizes).div_ceil(units);
        let rounds = queued.div_ceil(self.body.residents(
            self.capabilities,
            &schedule.variant,
            self.dtype,
        ));
        let slabs = (terms + self.body.overhead_terms()) as f64 / tile.depth as f64;
        let partial_sums: f64 = [sizes.batches, sizes.m, sizes.n, slices]
            .iter()
            .map(|&x| x as f64)
            .product();
        let adding = schedule
            .slices
            .map_or(0.0, |_| ADDING[0] + ADDING[1] * partial_sums / units as f64);
        slabs * (queued as f64 * work as f64 + rounds as f64 * self.body.wait()) + adding
    }
}
