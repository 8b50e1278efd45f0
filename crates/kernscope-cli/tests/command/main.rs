//! Tests of the `kernscope` command, which run it as a user would on tiny models.

#[cfg(unix)]
mod bad_models;
mod debugging;
mod device_test;
mod errors;
mod folders;
mod generation;
mod help;
mod hub;
mod inputs;
mod inspect;
mod mock_hub;
mod models;
mod overwriting;
mod profiles;
mod results;
mod sandbox;
mod saved_inputs;
