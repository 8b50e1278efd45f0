// Copies a tensor of four axes, and lengthens the last two with zeros.
//
// Expects: `load_x` by those axes, `store_y(index, vec4)`, the type Element, the old sizes `params.{matrices, rows,
// columns}`, the new sizes `params.{height, vec4s}`, and `params.threads`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let column = item % params.vec4s * 4u;
    let row = item / params.vec4s % params.height;
    let matrix = item / params.vec4s / params.height;
    let vector = load_x(matrix / params.matrices, matrix % params.matrices, min(row, params.rows - 1u), column);
    let exists = components_before(column, params.columns) & vec4(row < params.rows);
    store_y(4u * item, select(vec4<Element>(), vector, exists));
}
