// Non-max suppression. A workgroup takes one row of candidates, which are sorted by score, a block at a time. Its
// threads compare their boxes with those kept so far, and then with each other. That leaves only a test of bits for the
// one thread that decides in order.
//
// Expects: `load_boxes`, `load_candidates`, `load_threshold`, the buffers `kept` and `counts`, BLOCK, and
// `params.{rows, classes, box_count, limit, start, end}`.

const NO_BOX = ~0u;

var<workgroup> block: array<vec4f, BLOCK>;
// The number of each box in the block, unless a box from an earlier block suppresses it.
var<workgroup> numbers: array<u32, BLOCK>;
// For each box in the block, a bit for each earlier one that would suppress it.
var<workgroup> suppressors: array<vec4u, BLOCK>;

fn corners(row: u32, number: u32) -> vec4f {
    let image = row / params.classes;
    return vec4(
        load_boxes(image, number, 0u), load_boxes(image, number, 1u),
        load_boxes(image, number, 2u), load_boxes(image, number, 3u),
    );
}

fn area(box: vec4f) -> f32 { return (box.z - box.x) * (box.w - box.y); }

// Whether the intersection over union is above the threshold.
fn overlaps(a: vec4f, b: vec4f) -> bool {
    let sides = min(a.zw, b.zw) - max(a.xy, b.xy);
    let intersection = sides.x * sides.y;
    let union_area = area(a) + area(b) - intersection;
    let threshold = load_threshold(0u);
    // A division may be inexact. The product keeps a ratio that equals the threshold from passing it.
    return all(sides > vec2(0.0)) && intersection > threshold * union_area && greater_f32(intersection / union_area, threshold) != 0u;
}

// A set of 128 bits in which only this one is set.
fn bit(place: u32) -> vec4u {
    return select(vec4(0u), vec4(1u << (place % 32u)), vec4(0u, 1u, 2u, 3u) == vec4(place / 32u));
}

// Puts the candidate at `at` in the block.
fn load_candidate(row: u32, at: u32, thread: u32) {
    numbers[thread] = NO_BOX;
    let count = counts[row];
    if at >= params.end || count == params.limit { return; }
    let number = bitcast<u32>(load_candidates(row, at));
    if number >= params.box_count { return; }
    let own = corners(row, number);
    for (var better = 0u; better < count; better++) {
        if overlaps(own, corners(row, kept[row * params.limit + better])) { return; }
    }
    block[thread] = own;
    numbers[thread] = number;
}

fn find_suppressors(thread: u32) {
    if numbers[thread] == NO_BOX { return; }
    var found = vec4(0u);
    for (var other = 0u; other < thread; other++) {
        if numbers[other] != NO_BOX && overlaps(block[thread], block[other]) { found |= bit(other); }
    }
    suppressors[thread] = found;
}

// Keeps each box of the block, in order, that no kept box suppresses.
fn decide(row: u32) {
    var count = counts[row];
    var chosen = vec4(0u);
    for (var place = 0u; place < BLOCK && count < params.limit; place++) {
        if numbers[place] != NO_BOX && all((suppressors[place] & chosen) == vec4(0u)) {
            chosen |= bit(place);
            kept[row * params.limit + count] = numbers[place];
            count++;
        }
    }
    counts[row] = count;
}

@compute @workgroup_size(BLOCK)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = workgroup_number(workgroup);
    if row >= params.rows { return; }
    for (var first = params.start; first < params.end; first += BLOCK) {
        load_candidate(row, first + thread, thread);
        storageBarrier();
        workgroupBarrier();
        find_suppressors(thread);
        workgroupBarrier();
        if thread == 0u { decide(row); }
        storageBarrier();
        workgroupBarrier();
    }
}
