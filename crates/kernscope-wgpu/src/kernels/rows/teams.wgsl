// A team of threads shares each row, and a workgroup holds several teams.

const TEAMS = THREADS / TEAM;
// Neighbouring threads should read neighbouring memory: the same row if rows are dense, else the next row.
const MEMBER_STEP = select(TEAMS, 1u, DENSE_ROWS);

struct Member {
    row: u32,
    // The thread's place in its team.
    place: u32,
    thread: u32,
    // A team past the last row repeats that row, to reach the same barriers, but must store nothing.
    stores: bool,
}

fn join_team(workgroup: vec3u, thread: u32) -> Member {
    let row = workgroup_number(workgroup) * TEAMS + select(thread % TEAMS, thread / TEAM, DENSE_ROWS);
    return Member(min(row, params.rows - 1u), thread / MEMBER_STEP % TEAM, thread, row < params.rows);
}

// LANES neighbours combine their values by shuffles, and only their results pass through memory.
var<workgroup> partials: array<Partial, THREADS / LANES>;

{% for combine in COMBINERS %}
// Combines the members' values, and gives each member the result.
fn team_{{combine}}(member: Member, own: Partial) -> Partial {
    if TEAM == 1u { return own; }
    var value = own;
{% if LANES > 1 %}
    for (var distance = LANES / 2u; distance > 0u; distance /= 2u) {
        value = {{combine}}(value, subgroupShuffleXor(value, distance));
    }
    if TEAM == LANES { return value; }
    workgroupBarrier();
    if member.place % LANES == 0u { partials[member.thread / LANES] = value; }
    workgroupBarrier();
    let first = (member.thread - member.place) / LANES;
    value = partials[first];
    for (var other = 1u; other < TEAM / LANES; other++) {
        value = {{combine}}(value, partials[first + other]);
    }
    return value;
{% else %}
    workgroupBarrier();
    partials[member.thread] = value;
    workgroupBarrier();
    for (var distance = TEAM / 2u; distance > 0u; distance /= 2u) {
        if member.place < distance {
            value = {{combine}}(value, partials[member.thread + distance * MEMBER_STEP]);
            partials[member.thread] = value;
        }
        workgroupBarrier();
    }
    return partials[member.thread - member.place * MEMBER_STEP];
{% endif %}
}
{% endfor %}
