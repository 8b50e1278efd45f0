// Convolves each channel with a filter of its own. A thread takes a quad of channels at ROWS positions, so its
// neighbours read the rest of the same pixels.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let channel = item % params.quads * 4u;
    let top = item / params.quads * ROWS;

    {% for row in range(ROWS) -%}
    let image{{row}} = min(top + {{row}}u, params.rows - 1u) / params.positions;
    let position{{row}} = top + {{row}}u - image{{row}} * params.positions;
    var sum{{row}} = vec4<Sum>();
    {% endfor %}
    for (var tap = 0u; tap < TAPS; tap++) {
        let weights = load_weights(tap, channel);
        {% for row in range(ROWS) -%}
        sum{{row}} += weights * under(image{{row}}, locate(position{{row}}, tap), channel);
        {% endfor %}
    }
    {% for row in range(ROWS) -%}
    if top + {{row}}u < params.rows { finish(top + {{row}}u, channel, sum{{row}}); }
    {% endfor %}
}

fn under(image: u32, tap: Tap, channel: u32) -> vec4<Sum> {
    if !tap.inside { return vec4<Sum>(); }
    return load_x(image, tap.pixel, channel);
}
