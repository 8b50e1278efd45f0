// Copies a batch of matrices, a quad to a thread.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let batch = item / params.quads / params.rows;
    let row = item / params.quads % params.rows;
    let column = item % params.quads * 4u;
    store_y(batch, row, column, load_x(batch, row, column));
}
