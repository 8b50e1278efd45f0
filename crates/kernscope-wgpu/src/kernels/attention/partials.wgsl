// The online softmax of one query after some of its keys, for one vec4 of the result, and how two such states merge.
// A thread group has a thread for each vec4, and the groups of a workgroup take different keys.
//
// Expects: `online_softmax.wgsl` and GROUP_SIZE.

const VALUE_VEC4S = (VALUE_SIZE + 3u) / 4u;
const GROUPS = THREADS / GROUP_SIZE;
// The workgroups that share the columns of one result.
const STRIPS = (VALUE_VEC4S + GROUP_SIZE - 1u) / GROUP_SIZE;

struct Partial {
    sums: vec4f,
    max_score: f32,
    total: f32,
}

fn merged(a: Partial, b: Partial) -> Partial {
    let max_score = max(a.max_score, b.max_score);
    let rescale = exp(vec2(a.max_score, b.max_score) - max_score);
    return Partial(a.sums * drop_nan(rescale.x) + b.sums * drop_nan(rescale.y), max_score, a.total * rescale.x + b.total * rescale.y);
}

// The fields of a `Partial` for each thread. An array of the struct would have a third more in padding.
var<workgroup> shared_sums: array<vec4f, THREADS>;
var<workgroup> shared_weights: array<vec2f, THREADS>;

// Merges the states of all thread groups. Only the first group gets the result.
fn merge_groups(thread: u32, own: Partial) -> Partial {
    var partial = own;
    for (var distance = THREADS / 2u; distance >= GROUP_SIZE; distance /= 2u) {
        if thread >= distance && thread < 2u * distance {
            shared_sums[thread] = partial.sums;
            shared_weights[thread] = vec2(partial.max_score, partial.total);
        }
        workgroupBarrier();
        if thread < distance {
            let weights = shared_weights[thread + distance];
            partial = merged(partial, Partial(shared_sums[thread + distance], weights.x, weights.y));
        }
    }
    return partial;
}

fn store_partial(row: u32, vec4_index: u32, partial: Partial) {
    store_output(row / params.queries, row % params.queries, 4u * vec4_index, partial.sums, partial.total);
}
