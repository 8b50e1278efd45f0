//! Chooses how a matmul is spread over the device, from an estimate of each way's time.
//!
//! The times are those of one large GPU. Only their ratios matter, and a tuner can do without them.

use std::fmt;

use kernscope_tensor::{DType, Result, bail};

use super::problem::{MatmulProblem, MatmulSizes, OperandForm};
use super::variants::{MainLoop, MatmulTile, Variant};
use crate::device::{Capabilities, Technique};

/// The numbers of splits that are considered.
const SPLIT_COUNTS: [usize; 10] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];
/// The fixed cost of a dispatch.
const DISPATCH_NANOS: f64 = 3000.0;
/// The cost of adding one partial sum of a split, on one compute unit.
const PARTIAL_SUM_NANOS: f64 = 0.3;

/// A matmul by weights with up to this many rows is most likely a sequence, whose length will change.
const MAX_SEQUENCE_ROWS: usize = 512;
/// All such lengths take the shaders that suit this one, so that a new length compiles nothing.
const USUAL_SEQUENCE_ROWS: usize = 128;
/// A length takes other shaders after all if those would make it more than this many times as slow.
const TOLERATED_SLOWDOWN: f64 = 2.1;

/// The estimate is not wrong by more than this factor, so a tuner need not try anything slower.
const MAX_ESTIMATE_ERROR: f64 = 2.5;
/// The most schedules with the same shaders that a tuner tries.
const MAX_SCHEDULES_PER_SHADER: usize = 3;

/// One way to run a matmul.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub(crate) main_loop: MainLoop,
    pub(crate) variant: Variant,
    /// Into how many parts K is split at most, so that few tiles still fill the device. A second dispatch then adds
    /// up the parts. The shaders are the same for every number.
    pub(crate) split_k: Option<usize>,
}

impl Schedule {
    /// How much of K each split but the last takes. It is a whole number of steps.
    pub(super) fn split_length(&self, k: usize) -> usize {
        let share = k.div_ceil(self.split_k.unwrap_or(1)).max(1);
        share.next_multiple_of(self.variant.tile.k)
    }

    /// The number of splits that are not empty, or 1 if K is.
    pub(super) fn splits(&self, k: usize) -> usize {
        k.div_ceil(self.split_length(k)).max(1)
    }

    pub(super) fn workgroups(&self, sizes: MatmulSizes) -> usize {
        let tile = self.variant.tile;
        sizes
            .batches
            .saturating_mul(sizes.m.div_ceil(tile.m))
            .saturating_mul(sizes.n.div_ceil(tile.n))
            .saturating_mul(self.splits(sizes.k))
    }

    fn has_shaders_of(&self, other: &Self) -> bool {
        self.variant == other.variant && self.split_k.is_some() == other.split_k.is_some()
    }
}

/// The schedule's name in tuning files, which call the splits slices.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let MatmulTile { m, n, k } = self.variant.tile;
        write!(f, "{m}x{n}x{k}")?;
        if let Some(splits) = self.split_k {
            write!(f, " in {splits} slices")?;
        }
        Ok(())
    }
}

/// A schedule with its estimated time.
struct TimedSchedule {
    schedule: Schedule,
    nanos: f64,
}

/// Ranks the schedules of one main loop for one problem.
pub(super) struct Scheduler<'a> {
    capabilities: &'a Capabilities,
    main_loop: MainLoop,
    dtype: DType,
    sizes: MatmulSizes,
    /// Whether the rows are most likely a sequence, whose length changes from run to run.
    is_sequence: bool,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(
        capabilities: &'a Capabilities,
        main_loop: MainLoop,
        problem: &MatmulProblem<'_>,
    ) -> Self {
        // A filter of one tap is a plain matmul, whose rows have the axes of an image.
        let is_image =
            problem.result.rank() > 3 || matches!(problem.form, OperandForm::Convolution(_));
        let sizes = problem.sizes();
        Self {
            capabilities,
            main_loop,
            dtype: problem.dtype(),
            sizes,
            is_sequence: !is_image && sizes.batches == 1 && sizes.m <= MAX_SEQUENCE_ROWS,
        }
    }

    /// The schedule to run without a tuner.
    pub(super) fn best(&self) -> Result<Schedule> {
        let ranked = self.ranked(self.sizes);
        let Some(fastest) = ranked.first() else {
            bail!(Unsupported, "no tile fits the device");
        };
        if !self.is_sequence {
            return Ok(fastest.schedule);
        }
        let usual_sizes = MatmulSizes {
            m: USUAL_SEQUENCE_ROWS,
            ..self.sizes
        };
        let usual = self.ranked(usual_sizes)[0].schedule;
        let with_usual_shaders = ranked.iter().find(|other| {
            other.schedule.has_shaders_of(&usual)
                && other.nanos <= TOLERATED_SLOWDOWN * fastest.nanos
        });
        Ok(with_usual_shaders.unwrap_or(fastest).schedule)
    }

    /// The fastest schedule that does not split K, for a problem that is as much work as one of these sizes.
    pub(super) fn best_unsplit(&self, sizes: MatmulSizes) -> Result<Schedule> {
        let mut schedules = self.ranked(sizes).into_iter().map(|timed| timed.schedule);
        match schedules.find(|schedule| schedule.split_k.is_none()) {
            Some(schedule) => Ok(schedule),
            None => bail!(Unsupported, "no tile fits the device"),
        }
    }

    /// The schedules that are worth a tuner's time, fastest first.
    pub(super) fn promising(&self) -> Vec<Schedule> {
        let ranked = self.ranked(self.sizes);
        let mut chosen = Vec::new();
        for &TimedSchedule { schedule, nanos } in &ranked {
            let alike = chosen.iter().filter(|other| schedule.has_shaders_of(other));
            if nanos <= MAX_ESTIMATE_ERROR * ranked[0].nanos
                && alike.count() < MAX_SCHEDULES_PER_SHADER
                && schedule.split_k != Some(1)
            {
                chosen.push(schedule);
            }
        }
        chosen
    }

    /// Every schedule with its time, fastest first.
    fn ranked(&self, sizes: MatmulSizes) -> Vec<TimedSchedule> {
        let may_split = self.capabilities.switches.allows(Technique::SplitK);
        let mut ranked = Vec::new();
        for variant in self.main_loop.variants(self.capabilities, self.dtype) {
            let mut choices = vec![None];
            for count in SPLIT_COUNTS {
                if may_split && count * variant.tile.k <= sizes.k {
                    choices.push(Some(count));
                }
            }
            for split_k in choices {
                let schedule = Schedule {
                    main_loop: self.main_loop,
                    variant,
                    split_k,
                };
                let nanos = self.nanos(schedule, sizes);
                ranked.push(TimedSchedule { schedule, nanos });
            }
        }
        let longest = self.main_loop.max_split_length();
        ranked.retain(|timed| timed.schedule.split_length(sizes.k) <= longest);
        ranked.sort_by(|a, b| a.nanos.total_cmp(&b.nanos));
        ranked
    }

    /// The time of the busiest compute unit. That counts against a large tile both what it wastes past the
    /// edges and the units that it leaves idle.
    fn nanos(&self, schedule: Schedule, sizes: MatmulSizes) -> f64 {
        let variant = schedule.variant;
        let units = self.capabilities.compute_units;
        let workgroups_per_unit = schedule.workgroups(sizes).div_ceil(units);
        let occupancy = self
            .main_loop
            .occupancy(self.capabilities, &variant, self.dtype);
        let waves = workgroups_per_unit.div_ceil(occupancy);

        let timing = variant.timing;
        let busy = workgroups_per_unit as f64 * timing.busy_nanos as f64;
        let waiting = waves as f64 * timing.latency_nanos as f64;
        let effective_k = schedule.split_length(sizes.k) + timing.overhead_as_k;
        let steps = effective_k as f64 / variant.tile.k as f64;
        let mut nanos = DISPATCH_NANOS + steps * (busy + waiting);

        if schedule.split_k.is_some() {
            let results = sizes.batches as f64 * sizes.m as f64 * sizes.n as f64;
            let partial_sums = results * schedule.splits(sizes.k) as f64;
            nanos += DISPATCH_NANOS + PARTIAL_SUM_NANOS * partial_sums / units as f64;
        }
        nanos
    }
}
