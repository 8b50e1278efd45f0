// Joins a few tensors. Each row of the result is a row of every part in turn.

// The quad that starts at a place of the result, or if quads can straddle two parts, the element there.
fn pick(at: u32) -> {{"vec4u" if WHOLE_QUADS else "u32"}} {
    let row = at / params.length;
    let column = at % params.length;
    {% for part in range(1, PARTS) | reverse -%}
    if column >= params.start{{part}} { return load_x{{part}}(row, column - params.start{{part}}); }
    {% endfor -%}
    return load_x0(row, column);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let quad = thread_number(workgroup, thread);
    if quad >= params.threads { return; }
    let at = min(4u * quad + vec4(0u, 1u, 2u, 3u), vec4(params.elements - 1u));
    {% if WHOLE_QUADS -%}
    store_y(at.x, pick(at.x));
    {% else -%}
    store_y(at.x, vec4(pick(at.x), pick(at.y), pick(at.z), pick(at.w)));
    {% endif %}
}
