// Counts NaNs and infinities, finds the first of each, and the range of the other values. It reads bits, so no compiler
// can assume them away. `TensorStatistics` describes the eight words of the result, and the keys that put values in
// order.
//
// Expects: `load_x(word)`, the buffer `statistics`, VEC4S_PER_THREAD, WORDS for each element, the SHIFT that moves its
// sign to the top bit, and `params.{words, infinity_bits}`.

const SIGN = 1u << 31u;

var<workgroup> gathered: array<atomic<u32>, 8>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    if thread < 8u { atomicStore(&gathered[thread], select(0u, ~0u, thread % 2u == 1u)); }
    workgroupBarrier();

    // One component for each kind of value: NaN, +inf and -inf.
    var counts = vec3(0u);
    var firsts = vec3(~0u);
    var greatest = vec4(0u);
    var least = vec4(~0u);
    let start = 4u * (workgroup_number(workgroup) * VEC4S_PER_THREAD * THREADS + thread);
    for (var step = 0u; step < VEC4S_PER_THREAD; step++) {
        let at = start + 4u * THREADS * step;
        if at >= params.words { break; }
        let bits = bitcast<vec4u>(load_x(at)) << vec4(SHIFT);
        var size = bits & vec4(~SIGN);
        var exists = components_before(at, params.words);
        if WORDS == 2u {
            // A low word matters only for whether any bit of the fraction is set.
            size |= vec4u(bits.xxzz != vec4(0u));
            exists &= vec4(false, true, false, true);
        }
        let is_finite = exists & (size < vec4(params.infinity_bits));
        let keys = select(~bits, bits | vec4(SIGN), bits < vec4(SIGN));
        greatest = max(greatest, select(vec4(0u), keys, is_finite));
        least = min(least, select(vec4(~0u), keys, is_finite));
        if all(is_finite == exists) { continue; }
        {% for component in range(4) -%}
        if exists[{{component}}] && !is_finite[{{component}}] {
            let kind = select(1u + bits[{{component}}] / SIGN, 0u, size[{{component}}] > params.infinity_bits);
            let found = vec3(kind) == vec3(0u, 1u, 2u);
            counts += vec3u(found);
            firsts = select(firsts, min(firsts, vec3((at + {{component}}u) / WORDS)), found);
        }
        {% endfor %}
    }

    for (var kind = 0u; kind < 3u; kind++) {
        if counts[kind] > 0u {
            atomicAdd(&gathered[2u * kind], counts[kind]);
            atomicMin(&gathered[2u * kind + 1u], firsts[kind]);
        }
    }
    atomicMax(&gathered[6], max(max(greatest.x, greatest.y), max(greatest.z, greatest.w)));
    atomicMin(&gathered[7], min(min(least.x, least.y), min(least.z, least.w)));
    workgroupBarrier();

    if thread >= 8u { return; }
    let word = atomicLoad(&gathered[thread]);
    if thread % 2u == 1u {
        atomicMin(&statistics[thread], word);
    } else if thread == 6u {
        atomicMax(&statistics[thread], word);
    } else {
        atomicAdd(&statistics[thread], word);
    }
}
