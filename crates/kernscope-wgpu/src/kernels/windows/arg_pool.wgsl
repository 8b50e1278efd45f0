// The pixel of the first greatest element under each window, stored as the two words of an `i64`.
//
// Expects: `window.wgsl`, `load_x(image, pixel)`, the buffer `y`, the type Element, the tests `beats` and `differs`,
// and `params.{threads, taps}`.

const NONE = ~0u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let window = find_window(item);
    var best = Element();
    var pixel = NONE;
    for (var tap = 0u; tap < params.taps; tap++) {
        let found = locate(window, tap);
        if !found.inside { continue; }
        let value = load_x(window.image, found.pixel);
        // Only NaN differs from itself, and it beats every number.
        if pixel == NONE || beats(value, best) + differs(value, value) > differs(best, best) {
            best = value;
            pixel = found.pixel;
        }
    }
    y[item] = vec2(pixel, select(0u, NONE, pixel == NONE));
}
