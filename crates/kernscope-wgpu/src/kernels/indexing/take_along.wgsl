// y[outer, place, inner] = x[outer, positions[outer, place, inner], inner].
//
// Expects: `load_x`, `load_positions` and `store_y`, whose last coordinate is the word of an element, WORDS, and
// `params.{threads, length, places, inner}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.inner;
    let place = item / params.inner % params.places;
    let outer = item / params.inner / params.places;
    let position = min(load_positions(outer, place, inner, 0u), params.length - 1u);
    for (var word = 0u; word < WORDS; word++) {
        store_y(outer, place, inner, word, load_x(outer, position, inner, word));
    }
}
