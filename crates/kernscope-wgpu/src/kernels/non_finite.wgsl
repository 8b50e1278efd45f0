// Counts NaNs and infinities, and finds the first of each. It reads bits, so no compiler can assume them away.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    var counts = vec2(0u);
    var firsts = vec2(~0u);
    let start = workgroup_number(workgroup) * THREADS * PER_THREAD;
    for (var at = start + thread; at < min(start + THREADS * PER_THREAD, params.count); at += THREADS) {
        // A low word matters only for whether any bit of the fraction is set.
        let size = (load_x(at, WORDS - 1u) & params.without_sign) | u32(WORDS > 1u && load_x(at, 0u) != 0u);
        let found = vec2(size > params.infinity, size == params.infinity);
        counts += vec2u(found);
        firsts = select(firsts, min(firsts, vec2(at)), found);
    }
    for (var kind = 0u; kind < 2u; kind++) {
        if counts[kind] > 0u {
            atomicAdd(&findings[2u * kind], counts[kind]);
            atomicMin(&findings[2u * kind + 1u], firsts[kind]);
        }
    }
}
