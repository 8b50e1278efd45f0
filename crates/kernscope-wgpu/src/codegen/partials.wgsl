// Four partial results of a reduction, side by side. WGSL's own functions on vectors would not take pairs of words.
//
// Expects: `combine`, and the types Partial and Partial4.

fn splat(value: Partial) -> Partial4 {
    return Partial4(value, value, value, value);
}

// WGSL's `select`: each component is that of `chosen` where its condition holds.
fn select_vec4s(otherwise: Partial4, chosen: Partial4, conditions: vec4<bool>) -> Partial4 {
    return Partial4({% for at in range(4) %}select(otherwise[{{at}}], chosen[{{at}}], conditions[{{at}}]), {% endfor %});
}

fn combine_vec4s(a: Partial4, b: Partial4) -> Partial4 {
    return Partial4(combine(a[0], b[0]), combine(a[1], b[1]), combine(a[2], b[2]), combine(a[3], b[3]));
}
