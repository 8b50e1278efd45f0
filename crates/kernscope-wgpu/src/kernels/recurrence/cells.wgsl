// The cells of recurrent layers. A *round* is what can run with no wait for other units: a step, or half the step of
// a GRU that resets its state before the product. A thread group takes one unit of ROWS sequences, and its first
// members each finish one of those.
//
// Expects: `read_state`, `write_state` and `multiply` from the kernel; `load_x` and `store_y` by step, sequence,
// direction and column, `load_lengths`, and `load_coefficients` if there are COEFFICIENTS;
// `activation<number>_<direction>` for each of DISTINCT_DIRECTIONS; the buffers `carried` and `progress`; CELL, GATES,
// ACTIVATIONS, COUPLED, GROUP_SIZE and ROWS; and `params.{steps, batch, directions, hidden, vec4s, reversed}`, of which
// the last has a bit for each direction.

// States lie in slots. The hidden state alternates between 0 and 1, since other units still read the old one.
const CELL_STATE = 2u;
const RESET_STATE = 2u;
const UPDATE_GATE = 3u;
// The slot that only the unit itself reads.
const OTHER_SLOT = {{"UPDATE_GATE" if CELL == "gru" else "CELL_STATE"}};

fn carried_row(slot: u32, sequence: u32, direction: u32) -> u32 {
    return 4u * ((slot * params.batch + sequence) * params.directions + direction) * params.vec4s;
}

// What a thread works on. One past the last unit or sequence repeats that, to reach the same barriers.
struct Place {
    direction: u32,
    first_sequence: u32,
    unit: u32,
    thread: u32,
    // The sequence that this thread finishes, if it `stores`.
    sequence: u32,
    stores: bool,
}

fn find_place(direction: u32, first_sequence: u32, unit: u32, thread: u32) -> Place {
    let rank = thread % GROUP_SIZE;
    let stores = rank < ROWS && first_sequence + rank < params.batch && unit < params.hidden;
    let sequence = min(first_sequence + rank % ROWS, params.batch - 1u);
    return Place(direction, first_sequence, min(unit, params.hidden - 1u), thread, sequence, stores);
}

var<workgroup> rounds_done: u32;

// The first of the `count` rounds that this dispatch runs. All dispatches are alike, so each workgroup keeps count.
fn claim_rounds(workgroup: u32, thread: u32, count: u32) -> u32 {
    if thread == 0u {
        let done = progress[workgroup];
        rounds_done = done;
        progress[workgroup] = done + count;
    }
    return workgroupUniformLoad(&rounds_done);
}

{% for number in range(ACTIVATIONS) -%}
fn activation{{number}}(place: Place, x: f32) -> f32 {
    {% if DISTINCT_DIRECTIONS > 1 %}if place.direction == 1u { return activation{{number}}_1(x); }{% endif %}
    return activation{{number}}_0(x);
}
{% endfor %}

// What a unit knows of a step before its product.
struct Step {
    // The steps that have been run, and the position of this one in the sequence.
    done: u32,
    position: u32,
    length: i32,
    x: vec4f,
    coefficients: vec3f,
    h: f32,
    // What the unit holds in OTHER_SLOT.
    other: f32,
}

// Under their branch, these loads start before those of the product, and are under way with them.
fn find_step(place: Place, done: u32) -> Step {
    let is_reversed = extractBits(params.reversed, place.direction, 1u) == 1u;
    var found = Step();
    found.done = done;
    found.position = select(done, params.steps - 1u - done, is_reversed);
    if place.stores {
        found.length = load_lengths(place.sequence);
        {% for gate in range(GATES) -%}
        found.x[{{gate}}] = load_x(found.position, place.sequence, place.direction, {{gate}}u * params.hidden + place.unit);
        {% endfor %}{% for row in range(COEFFICIENTS) -%}
        found.coefficients[{{row}}] = load_coefficients(place.direction, {{row}}u * params.hidden + place.unit);
        {% endfor %}
        found.h = read_state(place, done % 2u, place.sequence, place.unit);
        {% if CELL in ["lstm", "gru"] %}found.other = read_state(place, OTHER_SLOT, place.sequence, place.unit);{% endif %}
    }
    return found;
}

fn is_within_length(current: Step) -> bool { return i32(current.position) < current.length; }

// Keeps a state for the next step. After the last, it is this entry of the states that end the result.
fn keep_state(place: Place, current: Step, entry: u32, slot: u32, before: f32, after: f32) {
    let state = select(before, after, is_within_length(current));
    write_state(place, slot, state);
    if current.done + 1u == params.steps {
        store_y(params.steps + entry, place.sequence, place.direction, place.unit, state);
    }
}

fn finish_step(place: Place, current: Step, next_h: f32) {
    keep_state(place, current, 0u, 1u - current.done % 2u, current.h, next_h);
    store_y(current.position, place.sequence, place.direction, place.unit, select(0.0, next_h, is_within_length(current)));
}

{% if CELL == "rnn" -%}
fn advance(place: Place, done: u32) {
    let current = find_step(place, done);
    let sums = multiply(place, done % 2u, 0u, 1u) + current.x;
    if place.stores { finish_step(place, current, activation0(place, sums[0])); }
}

{% elif CELL == "gru_linear_before_reset" -%}
fn advance(place: Place, done: u32) {
    let current = find_step(place, done);
    let products = multiply(place, done % 2u, 0u, 3u);
    if !place.stores { return; }
    let update = activation0(place, products[0] + current.x[0]);
    let reset = activation0(place, products[1] + current.x[1]);
    let candidate = activation1(place, reset * (products[2] + current.coefficients[0]) + current.x[2]);
    finish_step(place, current, (1.0 - update) * candidate + update * current.h);
}

{% elif CELL == "gru" -%}
fn advance(place: Place, rounds: u32) {
    let current = find_step(place, rounds / 2u);
    if rounds % 2u == 0u {
        let sums = multiply(place, current.done % 2u, 0u, 2u) + current.x;
        if !place.stores { return; }
        write_state(place, UPDATE_GATE, activation0(place, sums[0]));
        write_state(place, RESET_STATE, activation0(place, sums[1]) * current.h);
    } else {
        let update = current.other;
        let sums = multiply(place, RESET_STATE, 2u, 3u) + current.x;
        if !place.stores { return; }
        finish_step(place, current, (1.0 - update) * activation1(place, sums[2]) + update * current.h);
    }
}

{% else -%}
fn lstm_gate(place: Place, current: Step, sums: vec4f, gate: u32, c: f32) -> f32 {
    var sum = sums[gate];
    {% if COEFFICIENTS %}sum += current.coefficients[gate] * c;{% endif %}
    return activation0(place, sum);
}

fn advance(place: Place, done: u32) {
    let current = find_step(place, done);
    let c = current.other;
    let sums = multiply(place, done % 2u, 0u, 4u) + current.x;
    if !place.stores { return; }
    let input = lstm_gate(place, current, sums, 0u, c);
    let forget = {% if COUPLED %}1.0 - input{% else %}lstm_gate(place, current, sums, 2u, c){% endif %};
    let next_c = forget * c + input * activation1(place, sums[3]);
    keep_state(place, current, 1u, CELL_STATE, c, next_c);
    finish_step(place, current, lstm_gate(place, current, sums, 1u, next_c) * activation2(place, next_c));
}
{% endif %}
