// Counts the rows of each expert, in a workgroup for each.
//
// Expects: `choices.wgsl`, the buffer `counts`, and `params.{experts, rows}`.

var<workgroup> total: atomic<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let expert = workgroup_number(workgroup);
    if expert >= params.experts { return; }
    if thread == 0u { atomicStore(&total, 0u); }
    workgroupBarrier();
    var count = 0u;
    for (var row = thread; row < params.rows; row += THREADS) {
        count += u32(expert_of_row(row) == expert);
    }
    atomicAdd(&total, count);
    workgroupBarrier();
    if thread == 0u { counts[expert] = atomicLoad(&total); }
}
