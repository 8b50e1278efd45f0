// The left operand of a convolution as a product: a row for each window, and a term for each tap and channel.
// It is never stored.

alias Row = Window;

fn find_row(row: u32) -> Row { return find_window(row); }

// What lies under a tap.
struct Under {
    group: u32,
    pixel: u32,
    exists: bool,
}

{% if not PHASES -%}
fn find_input(batch: u32, window: Window, tap: u32) -> Under {
    let found = locate(window, tap);
    return Under(batch, found.pixel, found.inside);
}
{% endif %}

fn tap_and_channel(term: u32) -> vec2u {
    let tap = {% if FEW_TERMS %}(term * params.reciprocal) >> params.shift{% else %}term / params.channels{% endif %};
    return vec2(tap, term - tap * params.channels);
}

{% set Value = "vec4<Element>" if WHOLE_QUADS else "Element" -%}
// To clear the padding after the load, and not with a branch, would be to wait for the load.
fn input_at(batch: u32, window: Window, term: u32) -> {{Value}} {
    let at = tap_and_channel(term);
    let found = find_input(batch, window, at.x);
    if !found.exists { return {{Value}}(); }
    return load_x(found.group, window.image, found.pixel, at.y);
}

fn load_a(batch: u32, row: Row, term: u32) -> vec4<Element> {
    {% if WHOLE_QUADS -%}
    return input_at(batch, row, term);
    {% else -%}
    return vec4({% for lane in range(4) %}input_at(batch, row, term + {{lane}}u), {% endfor %});
    {% endif %}
}
