//! A diagnosis as an HTML page. The scripts beside this file draw it, with the profiler's shared parts.

use kernscope_profiler::html_page;
use kernscope_tensor::Result;

use crate::diagnosis::Diagnosis;

/// The scripts with which [`html_page`] draws the JSON of a [`Diagnosis`].
// A script follows those that it imports.
pub const PAGE_SCRIPTS: &str = concat!(
    include_str!("steps.js"),
    include_str!("findings.js"),
    include_str!("plots.js"),
    include_str!("graph.js"),
    include_str!("main.js"),
);

impl Diagnosis {
    /// The diagnosis as one HTML file that works offline, with the model's graph and the values and the error of
    /// each step.
    pub fn to_html(&self) -> Result<String> {
        Ok(html_page(PAGE_SCRIPTS, &self.to_json()?))
    }
}
