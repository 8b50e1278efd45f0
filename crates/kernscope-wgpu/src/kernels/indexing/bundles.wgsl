// Combines the updates in each bundle of sorted records that all name one entry. Nothing reads the others.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.inner;
    let bundle = item / params.inner % params.bundles;
    let outer = item / params.inner / params.bundles;
    let first = bundle * BUNDLE;
    if records[first].x != records[first + BUNDLE - 1u].x { return; }

    var total = padding_for(load_updates(outer, records[first].z, inner));
    for (var at = first; at < first + BUNDLE; at++) {
        total = combine(total, load_updates(outer, records[at].z, inner));
    }
    store_totals(outer, bundle, inner, total);
}
