//! Eager tensors, against values that were worked out by hand or with `std`.

mod elementwise;
mod files;
mod layers;
mod movement;
mod reading;
mod types;
