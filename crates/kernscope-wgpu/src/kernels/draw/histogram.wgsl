// One round of a draw's searches. It learns a byte from the histogram of the round before, and then sums the weights
// of the keys that start with the known bytes, by their next byte. With COUNTS it serves top-k, and every key weighs one.
//
// Expects: `thread_groups.wgsl`, `search.wgsl`, `load_limit(0)`, which is k or p, and `params.round`.

// The weight of a whole row. It leaves room for each score's weight to be rounded up.
const WHOLE_MASS = 2147483648.0;

var<workgroup> bins: array<atomic<u32>, THREADS>;

// The weight that the kept keys must reach, if all that take part weigh `whole`.
fn wanted_weight(whole: u32) -> u32 {
    {% if COUNTS -%}
    let wanted = load_limit(0u);
    {% else -%}
    let wanted = u32(ceil(load_limit(0u) * f32(whole)));
    {% endif -%}
    return min(max(wanted, 1u), whole);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    let row = member.row / params.parts;
    let histogram = row * ROUNDS + params.round;
    let known_bytes = params.round % BYTES;
    var search = Search(HIDDEN + 1u, 0u, 0u);
    if params.round > 0u {
        search = searches[histogram - 1u];
        let bin = bin_of(histogram - 1u, thread);
        // Only a search's first histogram tells the weight of all that take part.
        if known_bytes == 1u { search.missing = wanted_weight(bin.whole); }
        search = narrowed(search, bin, thread);
        // Top-k has found its last byte, and top-p starts on what it leaves.
        if known_bytes == 0u { search = Search(cutoff_of(search), 0u, 0u); }
    }
    {% if not COUNTS -%}
    let total = total_of(member, row);
    {% endif -%}
    atomicStore(&bins[thread], 0u);
    workgroupBarrier();

    for (var first = first_position(member); first < params.length; first += position_step()) {
        let scores = load_scores(row, first);
        {% if COUNTS -%}
        let weights = vec4(1u);
        {% else -%}
        let weights = vec4u(round(exp(log_weights(scores.values, total.x)) * (WHOLE_MASS / max(total.y, 1.0))));
        {% endif -%}
        let leading = scores.keys >> vec4(24u - 8u * known_bytes);
        for (var at = 0u; at < 4u; at++) {
            if scores.keys[at] >= search.least && (leading[at] >> 8u) == search.prefix && weights[at] > 0u {
                atomicAdd(&bins[leading[at] & 255u], weights[at]);
            }
        }
    }
    workgroupBarrier();

    if !member.stores { return; }
    let weight = atomicLoad(&bins[thread]);
    if weight > 0u { atomicAdd(&histograms[histogram * THREADS + thread], weight); }
    if member.row % params.parts == 0u && thread == 0u { searches[histogram] = search; }
}
