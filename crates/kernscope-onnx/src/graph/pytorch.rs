//! Reads the module and the line of Python that PyTorch's exporter notes on each node.

use std::borrow::Cow;

use kernscope_graph::NodeDetails;

use crate::proto::MetadataEntry;

/// A Python list of the qualified names of the modules that were running, outermost first, and then the op's name.
const NAME_SCOPES: &str = "pkg.torch.onnx.name_scopes";
/// A Python traceback, with the innermost call last.
const STACK_TRACE: &str = "pkg.torch.onnx.stack_trace";
/// What the exporter gives as the module of a node that one of its own passes added.
const NO_MODULE: &str = "_empty_nn_module_stack_from_metadata_hook";

/// The module, the location and the code of a node. Its tensors are left empty.
pub(super) fn details(metadata: &[MetadataEntry]) -> NodeDetails {
    let mut details = NodeDetails::default();
    let scopes = text_of(metadata, NAME_SCOPES);
    match innermost_module(&scopes) {
        Some(NO_MODULE) => return details,
        Some(module) => details.module = without_slices(module),
        None => {}
    }

    let trace = text_of(metadata, STACK_TRACE);
    let frames = frames(&trace);
    // A layer such as `nn.Linear` computes inside PyTorch, and the line to edit is the one that called it.
    let own_frame = frames.iter().rfind(|frame| !is_part_of_pytorch(frame.file));
    if let Some(frame) = own_frame {
        details.location = format!("{}:{}", frame.file, frame.line);
        details.code = frame.code.to_owned();
    }
    details
}

fn text_of<'a>(metadata: &'a [MetadataEntry], key: &str) -> Cow<'a, str> {
    match metadata.iter().find(|entry| entry.key == key) {
        Some(entry) => String::from_utf8_lossy(&entry.value),
        None => Cow::Borrowed(""),
    }
}

/// The last string but one of a list such as `['', 'encoder', 'encoder.fc', 'linear']`.
fn innermost_module(scopes: &str) -> Option<&str> {
    const QUOTES: [char; 2] = ['\'', '"'];
    let mut names = Vec::new();
    let mut rest = scopes;
    while let Some(start) = rest.find(QUOTES) {
        let quote = &rest[start..=start];
        let (name, after) = rest[start + 1..].split_once(quote)?;
        names.push(name);
        rest = after;
    }
    names.into_iter().nth_back(1)
}

/// A loop over `self.layers[:12]` gives names such as `layers.slice(None, 12, None)._modules.3`, for `layers.3`.
fn without_slices(module: &str) -> String {
    let is_named_by_user = |part: &&str| !part.starts_with("slice(") && *part != "_modules";
    let parts: Vec<_> = module.split('.').filter(is_named_by_user).collect();
    parts.join(".")
}

/// One call in a traceback.
struct TracebackFrame<'a> {
    file: &'a str,
    line: u32,
    code: &'a str,
}

/// Each frame is a line such as `File "model.py", line 7, in forward`, and then its code, if Python could read that.
fn frames(trace: &str) -> Vec<TracebackFrame<'_>> {
    let mut frames: Vec<TracebackFrame<'_>> = Vec::new();
    for text in trace.lines().map(str::trim) {
        if let Some(frame) = parse_heading(text) {
            frames.push(frame);
        } else if let Some(frame) = frames.last_mut()
            && frame.code.is_empty()
        {
            frame.code = text;
        }
    }
    frames
}

fn parse_heading(text: &str) -> Option<TracebackFrame<'_>> {
    let (file, rest) = text.strip_prefix("File \"")?.split_once("\", line ")?;
    let line = rest.split(',').next()?.parse().ok()?;
    Some(TracebackFrame {
        file,
        line,
        code: "",
    })
}

/// Whether a file is in the package `torch`, or holds code that it generated. A user's folder may be called `torch` too.
fn is_part_of_pytorch(file: &str) -> bool {
    const MARKS: [&str; 5] = [
        "-packages/torch/",
        "/torch/nn/",
        "/torch/fx/",
        "/torch/_",
        "<eval_with_key>",
    ];
    let path = format!("/{}", file.replace('\\', "/"));
    MARKS.iter().any(|mark| path.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(key: &'static str, value: &'static [u8]) -> NodeDetails {
        details(&[MetadataEntry {
            key: key.into(),
            value: value.into(),
        }])
    }

    #[test]
    fn the_module_is_the_innermost_scope_before_the_op() {
        let cases: [(&[u8], &str); 9] = [
            (b"['', 'net', 'net.layers.0', 'add_3']", "net.layers.0"),
            (b"['', 'add']", ""),
            (b"['add']", ""),
            (b"['', \"heads.it's\", 'add']", "heads.it's"),
            (b"['', 'h.slice(None, 2, None)._modules.1', 'add']", "h.1"),
            (b"['_empty_nn_module_stack_from_metadata_hook', 'size']", ""),
            (b"['', 'a\xff', 'add']", "a\u{fffd}"),
            (b"['', 'cut sho", ""),
            (b"", ""),
        ];
        for (scopes, module) in cases {
            assert_eq!(read(NAME_SCOPES, scopes).module, module);
        }
    }

    #[test]
    fn the_location_is_the_innermost_frame_outside_pytorch() {
        let cases: [(&[u8], &str, &str); 5] = [
            (
                b"File \"/a/torch/net.py\", line 3, in forward\n    return self.block(x)\n  \
                  File \"/a/torch/net.py\", line 9, in forward\n    y = self.fc(x)\n        ^^^^\n  \
                  File \"/lib/site-packages/torch/nn/modules/linear.py\", line 134, in forward\n    return F.linear(x)",
                "/a/torch/net.py:9",
                "y = self.fc(x)",
            ),
            (
                b"File \"C:\\net.py\", line 4, in forward\r\n    f(x)\r\n  \
                  File \"C:\\Lib\\site-packages\\torch\\functional.py\", line 7, in f",
                "C:\\net.py:4",
                "f(x)",
            ),
            (b"File \"<stdin>\", line 2, in forward", "<stdin>:2", ""),
            (b"File \"torch/fx/passes/a.py\", line 24, in b", "", ""),
            (b"File \"net.py\", line many", "", ""),
        ];
        for (trace, location, code) in cases {
            let details = read(STACK_TRACE, trace);
            assert_eq!((&*details.location, &*details.code), (location, code));
        }
    }
}
