// Combines the elements under a window, with a thread for each position and quad of channels. Where the
// channels come first, each counts as an image with one channel.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let channel = item % params.quads * 4u;
    let position = item / params.quads % params.positions;
    let image = item / params.quads / params.positions;

    var total = vec4(neutral());
    var count = 0u;
    for (var tap = 0u; tap < params.taps; tap++) {
        let found = locate(position, tap);
        if found.inside {
            let quad = load_x(image, found.pixel, channel);
            total = vec4({% for lane in range(4) %}combine(total[{{lane}}], quad[{{lane}}]), {% endfor %});
        }
        count += u32(select(found.inside, found.covered, COUNTS_PADDING));
    }
    {% if AVERAGES %}total = select(total / f32(count), vec4(nan()), count == 0u);{% endif %}
    store_y(image, position, channel, total);
}
