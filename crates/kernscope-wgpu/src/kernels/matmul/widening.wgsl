// Copies a tensor of four axes, and lengthens the last two with zeros.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let column = item % params.quads * 4u;
    let row = item / params.quads % params.height;
    let matrix = item / params.quads / params.height;
    let quad = load_x(matrix / params.matrices, matrix % params.matrices, min(row, params.rows - 1u), column);
    let exists = lanes_before(column, params.columns) & vec4(row < params.rows);
    store_y(4u * item, select(vec4<Element>(), quad, exists));
}
