//! Self-contained HTML pages. The files beside this one draw them, in the browser, from embedded JSON.

use std::io::Result;

use serde::{Serialize, de::IgnoredAny};

use crate::Report;
use crate::timeline::{Slice, slices};

const TEMPLATE: &str = include_str!("page.html");

const STYLE: &str = concat!(
    include_str!("style/theme.css"),
    include_str!("style/page.css"),
    include_str!("style/table.css")
);

// Here and below, a script follows those that it imports.
const PARTS: &str = concat!(
    include_str!("parts/data.js"),
    include_str!("parts/format.js"),
    include_str!("parts/numbers.js"),
    include_str!("parts/elements.js"),
    include_str!("parts/state.js"),
    include_str!("parts/theme.js"),
    include_str!("parts/frame.js"),
    include_str!("parts/zoom.js"),
    include_str!("parts/pen.js"),
    include_str!("parts/chart.js"),
    include_str!("parts/table.js"),
);

const PROFILE: &str = concat!(
    include_str!("profile/items.js"),
    include_str!("profile/summary.js"),
    include_str!("profile/lanes.js"),
    include_str!("profile/timeline.js"),
    include_str!("profile/flame.js"),
    include_str!("profile/roofline.js"),
    include_str!("profile/memory.js"),
    include_str!("profile/wgsl.js"),
    include_str!("profile/kernels.js"),
    include_str!("profile/main.js"),
);

const DEBUG: &str = concat!(
    include_str!("debug/steps.js"),
    include_str!("debug/findings.js"),
    include_str!("debug/plots.js"),
    include_str!("debug/main.js"),
);

impl Report {
    /// The report as one HTML file that works offline, with a summary, a timeline, a flame graph of the
    /// layers, the roofline, the memory, and a table of the kernels.
    pub fn to_html(&self) -> Result<String> {
        #[derive(Serialize)]
        struct Data<'a> {
            report: &'a Report,
            slices: Vec<Slice>,
        }
        Ok(assemble(
            PROFILE,
            &serde_json::to_string(&Data {
                report: self,
                slices: slices(self),
            })?,
        ))
    }
}

/// The page for the JSON of `kernscope check` or `compare`: the findings, and each step's values and error.
///
/// It is one file that works offline. Text that is not JSON is an error.
#[doc(hidden)]
pub fn debug_page(json: &str) -> Result<String> {
    serde_json::from_str::<IgnoredAny>(json)?;
    Ok(assemble(DEBUG, json))
}

fn assemble(sections: &str, json: &str) -> String {
    // The scripts become one module, in which each already sees what it imports.
    let lines = PARTS
        .split_inclusive('\n')
        .chain(sections.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    // Only a `<` can end a script element or change how it is parsed, and JSON has one only inside a string.
    let data = json.replace('<', "\\u003c");
    // The data goes in last, so that nothing in it is taken for a placeholder.
    TEMPLATE
        .replace("{{style}}", STYLE)
        .replace("{{script}}", &script)
        .replace("{{data}}", &data)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_the_data() {
        let name = "</script><!-- <script>{{script}}{{data}}";
        let page = debug_page(&serde_json::json!({ "device": name }).to_string()).unwrap();
        let (_, rest) = page.split_once(r#"id="data">"#).unwrap();
        let (data, _) = rest.split_once('<').unwrap();
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(data).unwrap()["device"],
            name
        );
    }

    #[test]
    fn text_that_is_not_json_is_refused() {
        assert!(debug_page("<html>").is_err());
    }
}
