//! Self-contained HTML pages. The files beside this one draw them, in the browser, from embedded JSON.

use std::io::Result;

use serde::Serialize;

use crate::timeline::{Slice, slices};
use crate::{Diff, Report};

const TEMPLATE: &str = include_str!("page.html");

const STYLE: &str = concat!(
    include_str!("style/theme.css"),
    include_str!("style/page.css"),
    include_str!("style/table.css"),
    include_str!("style/graph.css"),
);

// Here and below, a script follows those that it imports.
const PARTS: &str = concat!(
    include_str!("parts/data.js"),
    include_str!("parts/format.js"),
    include_str!("parts/numbers.js"),
    include_str!("parts/elements.js"),
    include_str!("parts/shapes.js"),
    include_str!("parts/state.js"),
    include_str!("parts/history.js"),
    include_str!("parts/theme.js"),
    include_str!("parts/frame.js"),
    include_str!("parts/zoom.js"),
    include_str!("parts/pen.js"),
    include_str!("parts/labels.js"),
    include_str!("parts/gestures.js"),
    include_str!("parts/chart.js"),
    include_str!("parts/table.js"),
    include_str!("parts/origin.js"),
    include_str!("parts/views.js"),
);

// The layout library is the published bundle of `@dagrejs/dagre` 3.1.5, which defines `dagre`. Its licence
// asks that every copy has its notice, and each page is a copy.
const GRAPH: &str = concat!(
    include_str!("graph/dagre/dagre.min.js.LEGAL.txt"),
    include_str!("graph/dagre/dagre.min.js"),
    "\n",
    include_str!("graph/box.js"),
    include_str!("graph/nodes.js"),
    include_str!("graph/fusion.js"),
    include_str!("graph/paths.js"),
    include_str!("graph/ranges.js"),
    include_str!("graph/tree.js"),
    include_str!("graph/ranks.js"),
    include_str!("graph/layout.js"),
    include_str!("graph/scene.js"),
    include_str!("graph/viewport.js"),
    include_str!("graph/colouring.js"),
    include_str!("graph/painter.js"),
    include_str!("graph/view.js"),
    include_str!("graph/input.js"),
    include_str!("graph/panel.js"),
    include_str!("graph/section.js"),
);

const PROFILE: &str = concat!(
    include_str!("profile/items.js"),
    include_str!("profile/advice.js"),
    include_str!("profile/summary.js"),
    include_str!("profile/graph.js"),
    include_str!("profile/lanes.js"),
    include_str!("profile/timeline.js"),
    include_str!("profile/flame.js"),
    include_str!("profile/roofline.js"),
    include_str!("profile/memory.js"),
    include_str!("profile/wgsl.js"),
    include_str!("profile/kernels.js"),
    include_str!("profile/generation.js"),
    include_str!("profile/main.js"),
);

const DIFF: &str = concat!(
    include_str!("diff/changes.js"),
    include_str!("diff/summary.js"),
    include_str!("diff/graph.js"),
    include_str!("diff/table.js"),
    include_str!("diff/main.js"),
);

impl Report {
    /// The report as one HTML file that works offline, with a summary, the model's graph, a timeline, a flame
    /// graph of the layers, the roofline, the memory, and a table of the kernels.
    pub fn to_html(&self) -> Result<String> {
        #[derive(Serialize)]
        struct Data<'a> {
            report: &'a Report,
            slices: Vec<Slice>,
            prefill_slices: Option<Vec<Slice>>,
        }
        let generation = self.generation.as_ref();
        let data = Data {
            report: self,
            slices: slices(self),
            prefill_slices: generation.map(|generation| slices(&generation.prefill)),
        };
        Ok(html_page(PROFILE, &serde_json::to_string(&data)?))
    }
}

impl Diff {
    /// The diff as one HTML file that works offline, with the totals, the later model's graph coloured by change,
    /// and a table of the changes. `before` and `after` are the reports that it was made from.
    pub fn to_html(&self, before: &Report, after: &Report) -> Result<String> {
        #[derive(Serialize)]
        struct DiffData<'a> {
            diff: &'a Diff,
            before: Report,
            after: Report,
        }
        // The page shows no shaders, which can be most of a report.
        let without_shaders = |report: &Report| Report {
            shaders: Vec::new(),
            ..report.clone()
        };
        let data = DiffData {
            diff: self,
            before: without_shaders(before),
            after: without_shaders(after),
        };
        Ok(html_page(DIFF, &serde_json::to_string(&data)?))
    }
}

/// One HTML file that works offline, in which `scripts` draw the data of `json`.
///
/// The page has the profiler's style, and its scripts for elements, charts, tables and the graph, which are in the
/// folders `src/page/parts` and `src/page/graph`. `readData()` gives the data. Those scripts and `scripts` become one
/// JavaScript module, so lines that start with `import` are dropped, and top-level names must be unique.
pub fn html_page(scripts: &str, json: &str) -> String {
    let module: String = [PARTS, GRAPH, scripts]
        .iter()
        .flat_map(|text| text.split_inclusive('\n'))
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
