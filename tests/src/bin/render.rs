//! Writes the page or the trace of some JSON, so that the browser's tests can choose what is in it.
//!
//! It is run as `render profile|trace|debug < JSON > FILE`.

use std::io::{self, Write};

use kernscope_debug::PAGE_SCRIPTS;
use kernscope_profiler::{Report, html_page};

fn main() -> io::Result<()> {
    let json = io::read_to_string(io::stdin())?;
    let file = match std::env::args().nth(1).as_deref() {
        Some("profile") => Report::from_json(&json)?.to_html()?,
        Some("trace") => Report::from_json(&json)?.to_trace()?,
        Some("debug") => html_page(PAGE_SCRIPTS, &json),
        _ => {
            return Err(io::Error::other(
                "the argument must be profile, trace or debug",
            ));
        }
    };
    io::stdout().write_all(file.as_bytes())
}
