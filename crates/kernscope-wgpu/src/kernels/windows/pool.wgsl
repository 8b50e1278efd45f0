// Max, sum and average pooling, with a thread for each position and vec4 of channels. Where the channels come first,
// each counts as an image with one channel.
//
// Expects: `window.wgsl`, `partials.wgsl`, `load_x(image, pixel, channel)`, `store_y(position, channel, vec4)`,
// `neutral`, TAPS, TAKES_MAX, AVERAGES, COUNTS_PADDING, and `params.{threads, vec4s}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let channel = item % params.vec4s * 4u;
    let window = find_window(item / params.vec4s);

    var total = splat(neutral());
    var count = 0u;
    for (var tap = 0u; tap < TAPS; tap++) {
        let found = locate(window, tap);
        // With a branch, each load would be awaited before the next began.
        let loaded = load_x(window.image, select(0u, found.pixel, found.inside), channel);
        {% if TAKES_MAX -%}
        // The first pixel replaces the neutral -inf, which is the result only over nothing but padding.
        let so_far = select_vec4s(total, loaded, vec4(count == 0u));
        total = select_vec4s(total, combine_vec4s(so_far, loaded), vec4(found.inside));
        {% else -%}
        total = combine_vec4s(total, select_vec4s(splat(neutral()), loaded, vec4(found.inside)));
        {% endif -%}
        count += u32(select(found.inside, found.covered, COUNTS_PADDING));
    }
    {% if AVERAGES %}total = select(total / f32(count), vec4(nan()), count == 0u);{% endif %}
    store_y(item / params.vec4s, channel, total);
}
