// Sets the states that the dispatches of a recurrence carry, and their counts of the rounds that are done.
//
// Expects: `load_initial(state, sequence and direction, unit)`, the buffers `carried` and `progress`, STATES, and
// `params.{threads, workgroups, rows, hidden, vec4s}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item < params.workgroups { progress[item] = 0u; }
    let width = 4u * params.vec4s;
    let row = item / width;
    if row >= params.rows { return; }
    let unit = min(item % width, params.hidden - 1u);
    // These are the slots 0 and CELL_STATE of `cells.wgsl`.
    carried[item] = load_initial(0u, row, unit);
    if STATES > 1u { carried[2u * params.rows * width + item] = load_initial(1u, row, unit); }
}
