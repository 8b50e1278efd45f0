// Makes a record for each pick, whose key is the entry that it names.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let pick = thread_number(workgroup, thread);
    if pick < params.threads {
        records[pick] = vec4(entry_of(pick, true), 0u, pick, 0u);
    }
}
