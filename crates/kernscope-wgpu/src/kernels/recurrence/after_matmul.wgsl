// The cells of one round, after a matmul has computed its products. A thread takes one unit of one sequence.
//
// Expects: `cells.wgsl` with all that it expects, `load_products(direction, sequence, column)`,
// `store_operand(sequence, direction, unit, value)`, which the next matmul reads, and `params.workgroups`.

fn read_state(place: Place, slot: u32, sequence: u32, unit: u32) -> f32 {
    return carried[carried_row(slot, sequence, place.direction) + unit];
}

fn write_state(place: Place, slot: u32, value: f32) {
    carried[carried_row(slot, place.sequence, place.direction) + place.unit] = value;
    if slot < 2u{% if CELL == "gru" %} || slot == RESET_STATE{% endif %} {
        store_operand(place.sequence, place.direction, place.unit, value);
    }
}

// The matmul has multiplied the state that was written last, by the weights of all the gates.
fn multiply(place: Place, slot: u32, first_gate: u32, end_gate: u32) -> vec4f {
    var products = vec4f();
    {% for gate in range(GATES) -%}
    products[{{gate}}] = load_products(place.direction, place.sequence, {{gate}}u * params.hidden + place.unit);
    {% endfor %}
    return products;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = workgroup_number(workgroup);
    if number >= params.workgroups { return; }
    let item = thread_number(workgroup, thread);
    let row = item / params.hidden;
    let place = find_place(row % params.directions, row / params.directions, item % params.hidden, thread);
    advance(place, claim_rounds(number, thread, 1u));
}
