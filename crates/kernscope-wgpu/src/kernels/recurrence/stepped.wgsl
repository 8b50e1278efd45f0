// One round of a recurrence, spread over the whole device. A workgroup takes some units of TILES × ROWS sequences, so
// that its threads share both weights and states in the cache.
//
// Expects: `cells.wgsl` and `products.wgsl` with all that they expect, TILES and `params.workgroups`.

const UNITS = WORKGROUP_SIZE / GROUP_SIZE / TILES;

fn read_state(place: Place, slot: u32, sequence: u32, unit: u32) -> f32 {
    return carried[carried_row(slot, sequence, place.direction) + unit];
}

fn write_state(place: Place, slot: u32, value: f32) {
    carried[carried_row(slot, place.sequence, place.direction) + place.unit] = value;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = workgroup_number(workgroup);
    if number >= params.workgroups { return; }
    let across = (params.hidden + UNITS - 1u) / UNITS;
    let group = thread / GROUP_SIZE;
    let direction = number / across % params.directions;
    let tile = number / across / params.directions * TILES + group / UNITS;
    let place = find_place(direction, tile * ROWS, number % across * UNITS + group % UNITS, thread);
    advance(place, claim_rounds(number, thread, 1u));
}
