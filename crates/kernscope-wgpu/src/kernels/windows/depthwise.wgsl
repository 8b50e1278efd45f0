// Convolves each channel with a filter of its own. A thread takes a quad of channels at RUN positions of a line,
// whose windows share most of their pixels. `Window` covers the axes before the last.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let channel = item % params.quads * 4u;
    let first = item / params.quads % params.runs * RUN;
    let line = item / params.quads / params.runs;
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
    if first + {{position}}u < params.results { finish(line, first + {{position}}u, channel, sum{{position}}); }
    {% endfor %}
}

// With a branch, each load would be awaited before the next began.
fn pixel_at(window: Window, tap: Tap, column: u32, channel: u32) -> vec4<Sum> {
    let quad = load_x(window.image, select(0u, tap.pixel, tap.inside), min(column, params.columns - 1u), channel);
    return select(vec4<Sum>(), quad, tap.inside & (column < params.columns));
}
