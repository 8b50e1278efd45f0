// Counts NaNs and infinities, finds the first of each, and the range of the other values. It reads bits, so no
// compiler can assume them away. `TensorStatistics` describes the eight words, and the keys that put values in order.

const SIGN = 1u << 31u;

var<workgroup> gathered: array<atomic<u32>, 8>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    if thread < 8u { atomicStore(&gathered[thread], select(0u, ~0u, thread % 2u == 1u)); }
    workgroupBarrier();

    var counts = vec3(0u);
    var firsts = vec3(~0u);
    var greatest = vec4(0u);
    var least = vec4(~0u);
    let start = 4u * (workgroup_number(workgroup) * QUADS * THREADS + thread);
    for (var step = 0u; step < QUADS; step++) {
        let at = start + 4u * THREADS * step;
        if at >= params.words { break; }
        let bits = load_x(at) << vec4(SHIFT);
        var size = bits & vec4(~SIGN);
        var exists = lanes_before(at, params.words);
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
        {% for lane in range(4) -%}
        if exists[{{lane}}] && !is_finite[{{lane}}] {
            let sort = select(1u + bits[{{lane}}] / SIGN, 0u, size[{{lane}}] > params.infinity_bits);
            let found = vec3(sort) == vec3(0u, 1u, 2u);
            counts += vec3u(found);
            firsts = select(firsts, min(firsts, vec3((at + {{lane}}u) / WORDS)), found);
        }
        {% endfor %}
    }

    for (var sort = 0u; sort < 3u; sort++) {
        if counts[sort] > 0u {
            atomicAdd(&gathered[2u * sort], counts[sort]);
            atomicMin(&gathered[2u * sort + 1u], firsts[sort]);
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
