// Depthwise convolution: each channel has a filter of its own. A thread takes a vec4 of channels at RUN neighbouring
// positions along the last axis, whose windows share most of their pixels. `Window` covers the axes before the last.
//
// Expects: `window.wgsl`, `load_x(image, pixel, column, channel)`, `load_weights(tap, channel)`,
// `store_with_epilogue(line, column, channel, vec4)`, the type Sum, RUN, TAPS for the leading axes, WIDTH, STRIDE and
// DILATION for the last, the OFFSETS of the pixels that a run covers, and `params.{threads, vec4s, runs, results,
// columns, before}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let channel = item % params.vec4s * 4u;
    let first = item / params.vec4s % params.runs * RUN;
    let line = item / params.vec4s / params.runs;
    let window = find_window(line);
    let left = first * STRIDE - params.before;

    {% for position in range(RUN) -%}
    var sum{{position}} = vec4<Sum>();
    {% endfor %}
    for (var tap = 0u; tap < TAPS; tap++) {
        let found = locate(window, tap);
        {% for offset in OFFSETS -%}
        let x{{offset}} = pixel_at(window, found, left + {{offset}}u, channel);
        {% endfor %}
        {% for step in range(WIDTH) -%}
        let weights{{step}} = load_weights(tap * WIDTH + {{step}}u, channel);
        {% for position in range(RUN) -%}
        sum{{position}} += weights{{step}} * x{{position * STRIDE + step * DILATION}};
        {% endfor %}{% endfor %}
    }
    {% for position in range(RUN) -%}
    if first + {{position}}u < params.results { store_with_epilogue(line, first + {{position}}u, channel, sum{{position}}); }
    {% endfor %}
}

// With a branch, each load would be awaited before the next began.
fn pixel_at(window: Window, tap: Tap, column: u32, channel: u32) -> vec4<Sum> {
    let vector = load_x(window.image, select(0u, tap.pixel, tap.inside), min(column, params.columns - 1u), channel);
    return select(vec4<Sum>(), vector, tap.inside & (column < params.columns));
}
