// The right operand of a convolution as a product: a row for each channel and tap, and a column for each
// position of the window. It is never stored.

fn load_b(batch: u32, term: u32, position: u32) -> vec4<Element> {
    return vec4(
        under_tap(batch, term, position),
        under_tap(batch, term, position + 1u),
        under_tap(batch, term, position + 2u),
        under_tap(batch, term, position + 3u),
    );
}

fn under_tap(batch: u32, term: u32, position: u32) -> Element {
    let found = locate(find_window(position), term % params.taps);
    if !found.inside { return Element(); }
    return load_x(batch, term / params.taps, found.pixel);
}
