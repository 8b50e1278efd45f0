// The left operand of a convolution as a product: a row for each image and position of the window, and a term
// for each tap and channel. It is never stored. What depends on the row alone is the same for every slab, and
// stays outside the branch so that a compiler computes it once.

// What lies under a tap.
struct Under {
    group: u32,
    pixel: u32,
    exists: bool,
}

{% if not PHASES -%}
fn find_input(batch: u32, position: u32, tap: u32) -> Under {
    let found = locate(position, tap);
    return Under(batch, found.pixel, found.inside);
}
{% endif %}

{% set Value = "vec4<Element>" if WHOLE_QUADS else "Element" -%}
fn input_at(batch: u32, row: u32, term: u32) -> {{Value}} {
    let image = row / params.positions;
    let tap = term / params.channels;
    let found = find_input(batch, row - image * params.positions, tap);
    if !found.exists { return {{Value}}(); }
    return load_x(found.group, image, found.pixel, term - tap * params.channels);
}

fn load_a(batch: u32, row: u32, term: u32) -> vec4<Element> {
    {% if WHOLE_QUADS -%}
    return input_at(batch, row, term);
    {% else -%}
    return vec4({% for lane in range(4) %}input_at(batch, row, term + {{lane}}u), {% endfor %});
    {% endif %}
}
