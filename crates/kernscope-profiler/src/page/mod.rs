//! Self-contained HTML pages. The files beside this one draw them, in the browser, from embedded JSON.

use std::io::Result;

use serde::Serialize;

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

impl Report {
    /// The report as one HTML file that works offline, with a summary, a timeline, a flame graph of the
    /// layers, the roofline, the memory, and a table of the kernels.
    pub fn to_html(&self) -> Result<String> {
        #[derive(Serialize)]
        struct Data<'a> {
            report: &'a Report,
            slices: Vec<Slice>,
        }
        let data = Data {
            report: self,
            slices: slices(self),
        };
        Ok(html_page(PROFILE, &serde_json::to_string(&data)?))
    }
}

/// One HTML file that works offline, in which `scripts` draw the data of `json`.
///
/// The page has the profiler's style, and its scripts for elements, charts and tables, which are in the folder
/// `src/page/parts`. `readData()` gives the data. Those scripts and `scripts` become one JavaScript module, so lines
/// that start with `import` are dropped, and top-level names must be unique.
pub fn html_page(scripts: &str, json: &str) -> String {
    let module: String = PARTS
        .split_inclusive('\n')
        .chain(scripts.split_inclusive('\n'))
        .filter(|line| !line.starts_with("import "))
        .collect();
    // Only a `<` can end a script element or change how it is parsed, and JSON has one only inside a string.
    let data = json.replace('<', "\\u003c");
    // The data goes in last, so that nothing in it is taken for a placeholder.
    TEMPLATE
        .replace("{{style}}", STYLE)
        .replace("{{script}}", &module)
        .replace("{{data}}", &data)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_the_data() {
        let name = "</script><!-- <script>{{script}}{{data}}";
        let page = html_page("", &serde_json::json!({ "device": name }).to_string());
        let (_, rest) = page.split_once(r#"id="data">"#).unwrap();
        let (data, _) = rest.split_once('<').unwrap();
        let data: serde_json::Value = serde_json::from_str(data).unwrap();
        assert_eq!(data["device"], name);
    }
}
