// Finds the element that comes first in a block of a row. A candidate is a key and a position, so no two are equal.
//
// Expects: `thread_groups.wgsl`, `order.wgsl`, `load_x(row, column)`, BITS, UNROLL, and `params.{length,
// block_length}`.

alias Partial = vec2u;

// It comes after every candidate.
const NOBODY = vec2(~0u);

fn precedes(a: Partial, b: Partial) -> bool {
    return select(a.y < b.y, a.x < b.x, a.x != b.x);
}

fn earlier(a: Partial, b: Partial) -> Partial {
    return select(b, a, precedes(a, b));
}

// The first of the block's candidates that do not precede `bound`. The whole thread group must call this.
fn leader_of(member: GroupMember, row: u32, block: u32, bound: Partial) -> Partial {
    let start = block * params.block_length;
    let end = min(start + params.block_length, params.length);
    var leader = NOBODY;
    for (var first = start + 4u * member.rank; first < end; first += 4u * GROUP_SIZE * UNROLL) {
        {% for step in range(UNROLL) -%}
        let at{{step}} = first + {{4 * step}}u * GROUP_SIZE;
        let vector{{step}} = load_x(row, min(at{{step}}, (end - 1u) & ~3u)) << vec4(32u - BITS);
        {% endfor -%}
        {% for step in range(UNROLL) %}{% for at in range(4) -%}
        {
            let candidate = vec2(key_of(vec2(vector{{step}}[{{at}}], 0u)).x, at{{step}} + {{at}}u);
            let leads = (candidate.y < end) & !precedes(candidate, bound) & precedes(candidate, leader);
            leader = select(leader, candidate, leads);
        }
        {% endfor %}{% endfor %}
    }
    return group_earlier(member, leader);
}
