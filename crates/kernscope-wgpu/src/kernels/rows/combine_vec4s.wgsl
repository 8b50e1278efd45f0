// Applies a reduction's `combine` to each component of two vec4s.
//
// Expects: `combine` and the type Partial.

fn combine_vec4s(a: vec4<Partial>, b: vec4<Partial>) -> vec4<Partial> {
    return vec4(combine(a.x, b.x), combine(a.y, b.y), combine(a.z, b.z), combine(a.w, b.w));
}
