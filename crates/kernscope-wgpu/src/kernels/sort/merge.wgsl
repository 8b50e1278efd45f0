// One pass of a merge sort: merges neighbouring sorted runs of each row into one. No two records are equal, so the
// place of a record is the number of records that precede it. Its own thread finds that by a binary search of each
// other run.
//
// Expects: the buffers `runs` and `merged`, and `params.{threads, length, run_length, merged_length}`.

fn precedes(a: vec4u, b: vec4u) -> bool {
    return select(select(a.z < b.z, a.y < b.y, a.y != b.y), a.x < b.x, a.x != b.x);
}

fn count_preceding(record: vec4u, start: u32, end: u32) -> u32 {
    var low = start;
    var high = end;
    while low < high {
        let middle = (low + high) / 2u;
        if precedes(runs[middle], record) { low = middle + 1u; } else { high = middle; }
    }
    return low - start;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let at = item % params.length;
    let first = item - at % params.merged_length;
    let end = min(first + params.merged_length, item - at + params.length);
    let record = runs[item];

    var place = first + at % params.run_length;
    for (var start = first; start < end; start += params.run_length) {
        if start != item - at % params.run_length {
            place += count_preceding(record, start, min(start + params.run_length, end));
        }
    }
    merged[place] = record;
}
