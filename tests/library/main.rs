//! The library as its users see it, on the best GPU adapter and on the CPU backend.
//!
//! The binary needs nothing from the checkout but MiniLM's fixtures, so it can be copied to a machine with
//! a real GPU. There, `KERNSCOPE_FIXTURES` names the folder that holds `minilm`.

mod attention;
mod convolutions;
mod debug_mode;
mod debugger;
mod decoder;
mod experts;
mod exported_code;
mod failures;
mod generation;
mod hard_cases;
mod harness;
mod int8;
mod interop;
mod interruption;
mod loops;
mod made_up;
mod memory;
mod minilm;
mod narrow_types;
mod odd_models;
mod planner;
mod profile;
mod recurrent;
mod rejected_shaders;
mod reports;
mod rewrites;
mod segments;
mod small_devices;
mod soak;
mod spans;
mod standalone_profiler;
mod tensors;
mod time;
mod user_kernels;
