// The last stage of a scatter with a reduction. It combines each element with its updates, whose records are neighbours
// once sorted. Whole segments of them have been combined already, so that no thread is slow if most indices are the
// same.
//
// Expects: the buffer `records`, `load_x`, `load_updates`, `load_totals`, `store_y`, `combine`, SEGMENT_LENGTH, and
// `params.{threads, inner, entries, index_count}`.

// A binary search for the first record that names this entry or a later one.
fn first_record(entry: u32) -> u32 {
    var low = 0u;
    var high = params.index_count;
    while low < high {
        let middle = (low + high) / 2u;
        if records[middle].x < entry { low = middle + 1u; } else { high = middle; }
    }
    return low;
}

fn goes_to(at: u32, entry: u32) -> bool {
    return at < params.index_count && records[at].x == entry;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.inner;
    let entry = item / params.inner % params.entries;
    let outer = item / params.inner / params.entries;

    var total = load_x(outer, entry, inner);
    var at = first_record(entry);
    while goes_to(at, entry) {
        if at % SEGMENT_LENGTH == 0u && goes_to(at + SEGMENT_LENGTH - 1u, entry) {
            total = combine(total, load_totals(outer, at / SEGMENT_LENGTH, inner));
            at += SEGMENT_LENGTH;
        } else {
            total = combine(total, load_updates(outer, records[at].z, inner));
            at++;
        }
    }
    store_y(item, total);
}
