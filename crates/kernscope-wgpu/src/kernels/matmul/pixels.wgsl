// `load_a` for a convolution with channels last, as an implicit matmul: a row for each window, and a k for each tap and
// channel. That matrix is never stored.
//
// Expects: `windows/window.wgsl`, or `phases.wgsl` with PHASES; `load_x(group, image, pixel, channel)`, the types
// Element and Element4, WHOLE_VEC4S if 4 divides the channels, `params.channels`, and with SHORT_K
// `params.{reciprocal, shift}`, which divide by them.

alias Row = Window;

fn find_row(row: u32) -> Row { return find_window(row); }

// What lies under a tap.
struct TapInput {
    group: u32,
    pixel: u32,
    exists: bool,
}

{% if not PHASES -%}
fn find_input(batch: u32, window: Window, tap: u32) -> TapInput {
    let found = locate(window, tap);
    return TapInput(batch, found.pixel, found.inside);
}
{% endif %}

fn tap_and_channel(k: u32) -> vec2u {
    let tap = {% if SHORT_K %}(k * params.reciprocal) >> params.shift{% else %}k / params.channels{% endif %};
    return vec2(tap, k - tap * params.channels);
}

{% set Value = "Element4" if WHOLE_VEC4S else "Element" -%}
// To clear the padding after the load, and not with a branch, would be to wait for the load.
fn input_at(batch: u32, window: Window, k: u32) -> {{Value}} {
    let at = tap_and_channel(k);
    let found = find_input(batch, window, at.x);
    if !found.exists { return {{Value}}(); }
    return load_x(found.group, window.image, found.pixel, at.y);
}

fn load_a(batch: u32, row: Row, k: u32) -> Element4 {
    {% if WHOLE_VEC4S -%}
    return input_at(batch, row, k);
    {% else -%}
    return Element4({% for component in range(4) %}input_at(batch, row, k + {{component}}u), {% endfor %});
    {% endif %}
}
