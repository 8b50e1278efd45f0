//! Writes the page or the trace of some JSON, so that the browser's tests can choose what is in it.
//!
//! It is run as `render profile|trace|debug|diff < JSON > FILE`. The JSON of a diff is a list of two profiles.

use std::io::{self, Write};

use kernscope_debug::PAGE_SCRIPTS;
use kernscope_profiler::{Diff, Report, html_page};

fn main() -> io::Result<()> {
    let json = io::read_to_string(io::stdin())?;
    let file = match std::env::args().nth(1).as_deref() {
        Some("profile") => Report::from_json(&json)?.to_html()?,
        Some("trace") => Report::from_json(&json)?.to_trace()?,
        Some("debug") => html_page(PAGE_SCRIPTS, &json),
        Some("diff") => {
            let [before, after]: [Report; 2] = serde_json::from_str(&json)?;
            Diff::new(&before, &after).to_html(&before, &after)?
        }
        _ => {
            return Err(io::Error::other(
                "the argument must be profile, trace, debug or diff",
            ));
        }
    };
    io::stdout().write_all(file.as_bytes())
}
