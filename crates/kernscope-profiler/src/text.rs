//! Numbers, names and colours as a terminal shows them.

/// How a piece of text stands out. The values are ANSI's codes.
#[derive(Clone, Copy)]
pub(crate) enum TextStyle {
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Blue = 34,
    Cyan = 36,
}

pub(crate) fn paint(coloured: bool, style: TextStyle, text: &str) -> String {
    if coloured {
        format!("\x1b[{}m{text}\x1b[0m", style as u8)
    } else {
        text.to_owned()
    }
}

/// Escapes what a terminal would obey or hide. Quotes and backslashes stay as they are.
pub fn printable(text: &str) -> String {
    const KEPT: [char; 3] = ['\'', '"', '\\'];
    let mut escaped = String::with_capacity(text.len());
    for piece in text.split_inclusive(KEPT) {
        let body = piece.trim_end_matches(KEPT);
        escaped.extend(body.escape_debug());
        escaped.push_str(&piece[body.len()..]);
    }
    escaped
}

/// The text, cut to this many characters and an ellipsis if it is longer.
pub(crate) fn clipped(text: &str, max_length: usize) -> String {
    match text.char_indices().nth(max_length) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub(crate) fn ms(time: f64) -> String {
    // An empty sum is -0.0, and adding zero drops that sign.
    format!("{:.3} ms", time + 0.0)
}

/// The doubt of a time that [`ms`] prints before it. It is rounded up, so that none reads as zero.
pub(crate) fn plus_or_minus(doubt_ms: f64) -> String {
    format!("±{:.3}", (1e3 * doubt_ms).ceil() / 1e3)
}

/// A count with its noun, such as `1 kernel` or `2 kernels`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

pub(crate) fn size(bytes: u64) -> String {
    const KIB: u64 = 1 << 10;
    const MIB: u64 = 1 << 20;
    match bytes {
        ..KIB => format!("{bytes} B"),
        KIB..MIB => format!("{:.1} KiB", bytes as f64 / KIB as f64),
        MIB.. => format!("{:.1} MiB", bytes as f64 / MIB as f64),
    }
}

/// A rate to three digits, such as `41.2 TFLOP/s`.
pub(crate) fn rate(per_second: f64, unit: &str) -> String {
    let (scale, prefix) = match per_second {
        1e12.. => (1e12, "T"),
        1e9.. => (1e9, "G"),
        _ => (1e6, "M"),
    };
    let value = per_second / scale;
    let decimals = match value {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$} {prefix}{unit}")
}
