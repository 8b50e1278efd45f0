// Combines the elements under a window, with a thread for each result.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    var total = neutral();
    var count = 0u;
    for (var tap = 0u; tap < params.taps; tap++) {
        let found = locate(item % params.positions, tap);
        if found.inside {
            total = combine(total, load_x(item / params.positions, found.pixel));
        }
        count += u32(select(found.inside, found.covered, COUNTS_PADDING));
    }
    store_y(item, {% if AVERAGES %}select(total / f32(count), nan(), count == 0u){% else %}total{% endif %});
}
