// Packed weights. A step is a word of each column, which lies within one block.

struct Step {
    words: vec4u,
    scales: vec4f,
    zeros: vec4f,
}

fn load_step(batch: u32, term: u32, column: u32) -> Step {
    let columns = min(column + vec4(0u, 1u, 2u, 3u), vec4(params.n - 1u));
    return Step(
        vec4({% for lane in range(4) %}join_8(load_weights(columns[{{lane}}], term / PER_BYTE)), {% endfor %}),
        vec4({% for lane in range(4) %}load_scales(columns[{{lane}}], term / BLOCK), {% endfor %}),
        vec4({% for lane in range(4) %}zero_point(columns[{{lane}}], term / BLOCK), {% endfor %}),
    );
}

fn four_terms(step: Step, first: u32) -> mat4x4f {
    return mat4x4f({% for lane in range(4) %}one_term(step, first + {{lane}}u), {% endfor %});
}

fn one_term(step: Step, at: u32) -> vec4f {
    let levels = (step.words >> vec4(at * BITS)) & vec4((1u << BITS) - 1u);
    return (vec4f(levels) - step.zeros) * step.scales;
}
