// Unpacks quantised weights to a matrix of floats. A thread takes one word from each of four columns. Neighbouring
// threads go across a strip of STRIP_VEC4S and then down it, so that they both read and write neighbouring memory.
//
// Expects: `quantised.wgsl`, `store_y(k, column, vec4)`, STRIP_VEC4S, and `params.{threads, words, n}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let k = item / STRIP_VEC4S % params.words * PER_WORD;
    let strip = item / STRIP_VEC4S / params.words;
    let column = (strip * STRIP_VEC4S + item % STRIP_VEC4S) * 4u;
    {% for component in range(4) -%}
    let word{{component}} = load_packed(min(column + {{component}}u, params.n - 1u), k);
    {% endfor %}{% for first in range(0, 32 // BITS, 4) -%}
    {
        let rows = transpose(mat4x4f({% for component in range(4) %}unpack_vec4(word{{component}}, {{first}}u), {% endfor %}));
        {% for row in range(4) -%}
        store_y(k + {{first + row}}u, column, rows[{{row}}]);
        {% endfor %}
    }
    {% endfor %}
}
