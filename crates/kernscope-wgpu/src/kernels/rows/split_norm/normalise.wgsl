// The last stage of a split norm: normalises one tile, and applies the epilogue.
//
// Expects: `pixel_tiles.wgsl`, the epilogue's functions with the coordinates of `load_x`, the buffer `statistics`, and
// `params.{images, channels, tiles_down}`.

{% macro place(step) %}{% if IS_ROW %}4u * pixel{{step}}{% else %}pixel{{step}}, channel{% endif %}{% endmacro -%}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = workgroup_number(workgroup);
    let channel = first_channel(number, thread);
    let first = first_pixel(number / params.tiles_across % params.tiles_down, thread);
    let image = number / params.tiles_across / params.tiles_down;
    if image >= params.images || channel >= params.channels { return; }

    {% for at in range(4) -%}
    let of{{at}} = statistics[image * params.channels + min(channel + {{at}}u, params.channels - 1u)];
    {% endfor -%}
    let mean = vec4(of0.x, of1.x, of2.x, of3.x);
    let scale = vec4(of0.y, of1.y, of2.y, of3.y);

    {% for step in range(UNROLL) -%}
    let pixel{{step}} = min(first + {{step}}u * DOWN, params.pixels - 1u);
    var vector{{step}} = vec4f();
    var results{{step}} = Results();
    {% endfor -%}
    if first < params.pixels {
        {% for step in range(UNROLL) -%}
        vector{{step}} = load_pixel(image, pixel{{step}}, channel);
        {% endfor %}
    }
    if loads_together(first) {
        {% for step in range(UNROLL) -%}
        results{{step}} = apply_epilogue(image, {{place(step)}}, (vector{{step}} - mean) * scale);
        {% endfor %}
    }
    {% for step in range(UNROLL) -%}
    if first + {{step}}u * DOWN < params.pixels { store_results(image, {{place(step)}}, results{{step}}); }
    {% endfor %}
}
