// Many rounds of a recurrence. A workgroup takes all the units of one sequence in one direction, so it waits for no
// other, and keeps the states in workgroup memory meanwhile.
//
// Expects: `cells.wgsl` and `products.wgsl` with all that they expect, SLOTS, MAX_HIDDEN and `params.{workgroups, rounds,
// rounds_per_dispatch}`.

var<workgroup> states: array<f32, SLOTS * MAX_HIDDEN>;

fn read_state(place: Place, slot: u32, sequence: u32, unit: u32) -> f32 { return states[slot * MAX_HIDDEN + unit]; }
fn write_state(place: Place, slot: u32, value: f32) { states[slot * MAX_HIDDEN + place.unit] = value; }

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = workgroup_number(workgroup);
    if number >= params.workgroups { return; }
    let sequence = number / params.directions;
    let direction = number % params.directions;

    for (var unit = thread; unit < params.hidden; unit += WORKGROUP_SIZE) {
        {% for slot in range(SLOTS) -%}
        states[{{slot}}u * MAX_HIDDEN + unit] = carried[carried_row({{slot}}u, sequence, direction) + unit];
        {% endfor %}
    }
    let first_round = claim_rounds(number, thread, params.rounds_per_dispatch);
    let end = min(first_round + params.rounds_per_dispatch, params.rounds);
    for (var number_of_round = first_round; number_of_round < end; number_of_round++) {
        for (var first_unit = 0u; first_unit < params.hidden; first_unit += WORKGROUP_SIZE / GROUP_SIZE) {
            advance(find_place(direction, sequence, first_unit + thread / GROUP_SIZE, thread), number_of_round);
        }
        workgroupBarrier();
    }
    for (var unit = thread; unit < params.hidden; unit += WORKGROUP_SIZE) {
        {% for slot in range(SLOTS) -%}
        carried[carried_row({{slot}}u, sequence, direction) + unit] = states[{{slot}}u * MAX_HIDDEN + unit];
        {% endfor %}
    }
}
