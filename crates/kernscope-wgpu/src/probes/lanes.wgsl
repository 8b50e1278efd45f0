// Reports where each thread of a workgroup lies among the subgroups.
//
// Expects: the buffer `y`.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(subgroup_size) size: u32,
    @builtin(num_subgroups) count: u32,
) {
    let first_thread = subgroupShuffle(thread, 0u);
    y[thread] = vec4(lane, first_thread, size, count);
}
