fn combine_quads(a: vec4<Partial>, b: vec4<Partial>) -> vec4<Partial> {
    return vec4(combine(a.x, b.x), combine(a.y, b.y), combine(a.z, b.z), combine(a.w, b.w));
}
