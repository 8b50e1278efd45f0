// The steps of linear attention. A thread group takes one vec4 of a state's columns, and each member keeps four rows of
// those in registers.
//
// Expects: `thread_groups.wgsl`, `load_queries(head, step, query, row)`, `load_keys` and `load_decay` by head, step and
// row, `load_values(head, step, column)`, `load_state(head, row, column)`, with DELTA_RULE `load_rates(head, step)`,
// `store_y(head, row, column, vec4)`, and `params.{steps, queries, depth, vec4s}`.

alias Partial = vec4f;

fn add_sums(a: Partial, b: Partial) -> Partial { return a + b; }

// The sum of all the state's rows, weighted by a key or a query. Rows past the end may hold anything, and are left out.
fn recall(member: GroupMember, state: mat4x4f, weights: vec4f) -> vec4f {
    let exists = components_before(4u * member.rank, params.depth);
    var sums = vec4f();
    {% for row in range(4) -%}
    sums = select(sums, fma(state[{{row}}], vec4(weights[{{row}}]), sums), exists[{{row}}]);
    {% endfor -%}
    return group_add_sums(member, sums);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    let head = member.row / params.vec4s;
    let column = member.row % params.vec4s * 4u;
    // A member past the last row loads the first ones.
    let first_row = select(0u, 4u * member.rank, 4u * member.rank < params.depth);

    // Each column of this matrix is a row of the state.
    var state: mat4x4f;
    {% for row in range(4) -%}
    state[{{row}}] = load_state(head, min(first_row + {{row}}u, params.depth - 1u), column);
    {% endfor %}
    for (var step = 0u; step < params.steps; step++) {
        let decay = load_decay(head, step, first_row);
        let key = load_keys(head, step, first_row);
        var written = load_values(head, step, column);
        {% for row in range(4) -%}
        state[{{row}}] *= decay[{{row}}];
        {% endfor %}{% if DELTA_RULE -%}
        written = load_rates(head, step) * (written - recall(member, state, key));
        {% endif %}{% for row in range(4) -%}
        state[{{row}}] += key[{{row}}] * written;
        {% endfor %}
        for (var query = 0u; query < params.queries; query++) {
            let sums = recall(member, state, load_queries(head, step, query, first_row));
            if member.rank == 0u && member.stores { store_y(head, step * params.queries + query, column, sums); }
        }
    }
    {% for row in range(4) -%}
    if member.stores && 4u * member.rank + {{row}}u < params.depth {
        store_y(head, params.steps * params.queries + first_row + {{row}}u, column, state[{{row}}]);
    }
    {% endfor %}
}
