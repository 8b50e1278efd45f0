//! Tests of the `kernscope` command, which run it as a user would on tiny models.

mod errors;
mod hub;
mod inputs;
mod inspect;
mod models;
mod profiles;
mod results;
mod sandbox;
