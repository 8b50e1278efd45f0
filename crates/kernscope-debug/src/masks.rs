//! The magnitudes at which a finite number counts as an attention mask.

/// Models that avoid -Inf mask with a number of at least this magnitude.
pub(crate) const MILDEST_MASK: f64 = 1e4;

/// A finite mask keeps at least this magnitude when a score is added to it.
pub(crate) const MASKED: f64 = MILDEST_MASK / 2.0;
