// The second stage of a scatter with a reduction. The sorted records are cut into segments, and where a whole segment
// names one entry, its updates are combined. Nothing reads the totals of the other segments.
//
// Expects: the buffer `records`, `load_updates`, `store_totals`, `combine`, `padding_for`, SEGMENT_LENGTH, and
// `params.{threads, inner, segments}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.inner;
    let segment = item / params.inner % params.segments;
    let outer = item / params.inner / params.segments;
    let first = segment * SEGMENT_LENGTH;
    if records[first].x != records[first + SEGMENT_LENGTH - 1u].x { return; }

    var total = padding_for(load_updates(outer, records[first].z, inner));
    for (var at = first; at < first + SEGMENT_LENGTH; at++) {
        total = combine(total, load_updates(outer, records[at].z, inner));
    }
    store_totals(outer, segment, inner, total);
}
