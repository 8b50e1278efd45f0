// Concatenates a few tensors, as bits. Each row of the result is a row of every part in turn.
//
// Expects: `load_x0` and so on for each of PARTS, `store_y`, WHOLE_VEC4S, `params.start1` and so on, and
// `params.{threads, length, elements}`.

// The vec4 that starts at an index of the result. If a vec4 could straddle two parts, this gives only the element
// there.
fn load_at(at: u32) -> {{"vec4u" if WHOLE_VEC4S else "u32"}} {
    let row = at / params.length;
    let column = at % params.length;
    {% for part in range(1, PARTS) | reverse -%}
    if column >= params.start{{part}} { return load_x{{part}}(row, column - params.start{{part}}); }
    {% endfor -%}
    return load_x0(row, column);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let at = min(4u * item + vec4(0u, 1u, 2u, 3u), vec4(params.elements - 1u));
    {% if WHOLE_VEC4S -%}
    store_y(at.x, load_at(at.x));
    {% else -%}
    store_y(at.x, vec4(load_at(at.x), load_at(at.y), load_at(at.z), load_at(at.w)));
    {% endif %}
}
