// Gives each row to a group of GROUP_SIZE threads, and combines values across such a group. A workgroup holds one or
// more thread groups.
//
// Expects: GROUP_SIZE, DENSE_ROWS, `params.rows`, the type Partial, the names of the functions on it in COMBINERS, and
// LANES, the number of consecutive threads that can shuffle.

const GROUPS = THREADS / GROUP_SIZE;
// The distance between two members of a group. Neighbouring threads should read neighbouring memory: the same row if
// rows are dense, else the next row.
const MEMBER_STRIDE = select(GROUPS, 1u, DENSE_ROWS);

struct GroupMember {
    row: u32,
    // The thread's index in its group.
    rank: u32,
    thread: u32,
    // A group past the last row repeats that row, to reach the same barriers, but must store nothing.
    stores: bool,
}

fn join_group(workgroup: vec3u, thread: u32) -> GroupMember {
    let row = workgroup_number(workgroup) * GROUPS + select(thread % GROUPS, thread / GROUP_SIZE, DENSE_ROWS);
    return GroupMember(min(row, params.rows - 1u), thread / MEMBER_STRIDE % GROUP_SIZE, thread, row < params.rows);
}

// LANES neighbours combine their values by shuffles, and only their results pass through memory.
var<workgroup> partials: array<Partial, THREADS / LANES>;

{% for combine in COMBINERS %}
// Combines the members' values, and gives each member the result.
fn group_{{combine}}(member: GroupMember, own: Partial) -> Partial {
    if GROUP_SIZE == 1u { return own; }
    var value = own;
{% if LANES > 1 %}
    for (var distance = LANES / 2u; distance > 0u; distance /= 2u) {
        value = {{combine}}(value, subgroupShuffleXor(value, distance));
    }
    if GROUP_SIZE == LANES { return value; }
    workgroupBarrier();
    if member.rank % LANES == 0u { partials[member.thread / LANES] = value; }
    workgroupBarrier();
    let first = (member.thread - member.rank) / LANES;
    value = partials[first];
    for (var other = 1u; other < GROUP_SIZE / LANES; other++) {
        value = {{combine}}(value, partials[first + other]);
    }
    return value;
{% else %}
    workgroupBarrier();
    partials[member.thread] = value;
    workgroupBarrier();
    for (var distance = GROUP_SIZE / 2u; distance > 0u; distance /= 2u) {
        if member.rank < distance {
            value = {{combine}}(value, partials[member.thread + distance * MEMBER_STRIDE]);
            partials[member.thread] = value;
        }
        workgroupBarrier();
    }
    return partials[member.thread - member.rank * MEMBER_STRIDE];
{% endif %}
}
{% endfor %}
