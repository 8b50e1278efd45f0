// Combines each element with its updates, whose records are neighbours once sorted. A whole bundle of them has
// been combined already, so that no thread is slow if most indices are the same.

fn first_record(entry: u32) -> u32 {
    var low = 0u;
    var high = params.picks;
    while low < high {
        let middle = (low + high) / 2u;
        if records[middle].x < entry { low = middle + 1u; } else { high = middle; }
    }
    return low;
}

fn goes_to(at: u32, entry: u32) -> bool {
    return at < params.picks && records[at].x == entry;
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
        if at % BUNDLE == 0u && goes_to(at + BUNDLE - 1u, entry) {
            total = combine(total, load_totals(outer, at / BUNDLE, inner));
            at += BUNDLE;
        } else {
            total = combine(total, load_updates(outer, records[at].z, inner));
            at++;
        }
    }
    store_y(item, total);
}
