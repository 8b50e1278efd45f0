// A product of a few rows with packed weights, as in decoding, where the time goes to reading the weights. A
// team sums each result, and a member takes a word of weights at a time.

alias Partial = f32;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_team(workgroup, thread);
    let row = member.row % params.m;
    let column = member.row / params.m;

    var sum = 0.0;
    for (var byte = 4u * member.place; byte * PER_BYTE < params.k; byte += 4u * TEAM) {
        let word = join_8(load_weights(column, byte));
        let first = byte * PER_BYTE;
        let zero = zero_point(column, first / BLOCK);
        var unscaled = 0.0;
        for (var at = 0u; at < 4u * PER_BYTE; at += 4u) {
            if first + at >= params.k { break; }
            let levels = (vec4(word) >> (BITS * (at + vec4(0u, 1u, 2u, 3u)))) & vec4((1u << BITS) - 1u);
            let terms = load_a(row, first + at) * (vec4f(levels) - zero);
            unscaled += dot(select(vec4(0.0), terms, lanes_before(first + at, params.k)), vec4(1.0));
        }
        sum += unscaled * load_scales(column, first / BLOCK);
    }
    sum = team_add_f32(member, sum);
    if member.stores && member.place == 0u {
        finish_one(row, column, sum);
    }
}
