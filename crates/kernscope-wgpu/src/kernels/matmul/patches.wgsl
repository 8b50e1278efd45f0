// `load_b` for a convolution with channels first, as an implicit matmul: a row for each channel and tap, and a column
// for each position of the window. That matrix is never stored.
//
// Expects: `windows/window.wgsl`, `load_x(batch, channel, pixel)`, the types Element and Element4, and `params.taps`.

fn load_b(batch: u32, k: u32, position: u32) -> Element4 {
    return Element4(
        under_tap(batch, k, position),
        under_tap(batch, k, position + 1u),
        under_tap(batch, k, position + 2u),
        under_tap(batch, k, position + 3u),
    );
}

fn under_tap(batch: u32, k: u32, position: u32) -> Element {
    let found = locate(find_window(position), k % params.taps);
    if !found.inside { return Element(); }
    return load_x(batch, k / params.taps, found.pixel);
}
