// Adds Gumbel noise to the scaled scores that take part in a draw, and stores the winner of each part of a row.
//
// Expects: `thread_groups.wgsl`, `scores.wgsl`, `load_seeds(row, index)`, the buffer `winners`, ROUNDS,
// and if there are any, `search.wgsl`.

const BELOW_ONE = 0x1.fffffep-1f;

// The finaliser of MurmurHash3, in which each bit changes each bit of the result.
fn mix_bits(bits: u32) -> u32 {
    let once = (bits ^ (bits >> 16u)) * 0x85ebca6bu;
    let twice = (once ^ (once >> 13u)) * 0xc2b2ae35u;
    return twice ^ (twice >> 16u);
}

fn gumbel_noise(position: u32, mixed_seeds: vec2u) -> f32 {
    let bits = mix_bits(mix_bits(position + mixed_seeds.x) ^ mixed_seeds.y);
    // Small numbers give the greatest noise, and floats are dense there. So even rare positions have their right chance.
    let fraction = min((f32(bits) + 0.5) * 0x1p-32f, BELOW_ONE);
    let exponential = -log1p_f32(-fraction);
    return -log(exponential);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    let row = member.row / params.parts;
    let mixed_seeds = vec2(mix_bits(load_seeds(row, 0u)), mix_bits(load_seeds(row, 1u)));
    let log_min_p = load_scaling(1u);
    {% if ROUNDS > 0 -%}
    let last = (row + 1u) * ROUNDS - 1u;
    let least = cutoff_of(narrowed(searches[last], bin_of(last, thread), thread));
    {% else -%}
    let least = HIDDEN + 1u;
    {% endif -%}
    let total = total_of(member, row);

    var best = NO_CONTESTANT;
    for (var first = first_position(member); first < params.length; first += position_step()) {
        let scores = load_scores(row, first);
        let scaled = log_weights(scores.values, total.x);
        for (var at = 0u; at < 4u; at++) {
            if scores.keys[at] >= least && scaled[at] >= log_min_p {
                best = better(best, vec2(scaled[at] + gumbel_noise(first + at, mixed_seeds), f32(first + at)));
            }
        }
    }
    best = group_better(member, best);
    if member.stores && thread == 0u {
        winners[member.row] = select(NO_CONTESTANT, best, total.y > 0.0);
    }
}
