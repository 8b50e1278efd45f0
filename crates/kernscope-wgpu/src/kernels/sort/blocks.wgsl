// Finds the element that comes first in a block of a row. A candidate is a key and a position, so no two are equal.
//
// Expects: `thread_groups.wgsl`, `order.wgsl`, `load_x(row, column)`, BITS, UNROLL, and
// `params.{length, block_length}`.

alias Partial = vec2u;

// It comes after every candidate.
const NOBODY = vec2(~0u);

fn precedes(a: Partial, b: Partial) -> bool {
    return select(a.y < b.y, a.x < b.x, a.x != b.x);
}

fn earlier(a: Partial, b: Partial) -> Partial {
    return select(b, a, precedes(a, b));
}

// The vec4s that a thread takes at once, from the element at `first` on, with each element at the top of its word. Past
// `end` the last vec4 repeats.
fn load_bits(row: u32, first: u32, end: u32) -> array<vec4u, UNROLL> {
    var bits: array<vec4u, UNROLL>;
    if loads_together(first) {
        {% for step in range(UNROLL) -%}
        bits[{{step}}] = load_x(row, min(first + {{4 * step}}u * GROUP_SIZE, (end - 1u) & ~3u));
        {% endfor %}
    }
    return array({% for step in range(UNROLL) %}bits[{{step}}] << vec4(32u - BITS), {% endfor %});
}

// Elements of up to 32 bits differ in the high word of their keys.
fn short_key_of(bits: u32) -> u32 {
    return key_of(vec2(bits, 0u)).x;
}

// The first of the block's candidates that do not precede `bound`. The whole thread group must call this.
fn leader_of(member: GroupMember, row: u32, block: u32, bound: Partial) -> Partial {
    let start = block * params.block_length;
    let end = min(start + params.block_length, params.length);
    var leader = NOBODY;
    for (var first = start + 4u * member.rank; first < end; first += 4u * GROUP_SIZE * UNROLL) {
        let bits = load_bits(row, first, end);
        {% for step in range(UNROLL) %}{% for at in range(4) -%}
        {
            let candidate = vec2(short_key_of(bits[{{step}}][{{at}}]), first + {{4 * step}}u * GROUP_SIZE + {{at}}u);
            let leads = (candidate.y < end) & !precedes(candidate, bound) & precedes(candidate, leader);
            leader = select(leader, candidate, leads);
        }
        {% endfor %}{% endfor %}
    }
    return group_earlier(member, leader);
}
