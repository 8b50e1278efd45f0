// Finds the element that comes first in a block of a row. A candidate is a key and a position, so no two are equal.
//
// Expects: `thread_groups.wgsl`, `order.wgsl`, `load_x(row, column)`, BITS, UNROLL, RAGGED if 4 does not divide the
// length, and `params.{length, block_length}`.

alias Partial = vec2u;

// It comes after every candidate.
const NOBODY = vec2(~0u);

fn precedes(a: Partial, b: Partial) -> bool {
    return select(a.y < b.y, a.x < b.x, a.x != b.x);
}

fn earlier(a: Partial, b: Partial) -> Partial {
    return select(b, a, precedes(a, b));
}

// The keys of the vec4s that a thread takes at once, from the element at `first` on. Past `end` the last one repeats.
fn load_keys(row: u32, first: u32, end: u32) -> array<vec4u, UNROLL> {
    var bits: array<vec4u, UNROLL>;
    if loads_together(first) {
        {% for step in range(UNROLL) -%}
        bits[{{step}}] = load_x(row, min(first + {{4 * step}}u * GROUP_SIZE, (end - 1u) & ~3u));
        {% endfor %}
    }
    return array({% for step in range(UNROLL) %}short_keys_of(bits[{{step}}] << vec4(32u - BITS)), {% endfor %});
}

// The key of the block's first candidate, with the start of the block in place of its position. That orders it rightly
// among the other blocks' candidates, and takes half the work. The whole thread group must call this.
fn least_key_of(member: GroupMember, row: u32, block: u32) -> Partial {
    let start = block * params.block_length;
    let end = min(start + params.block_length, params.length);
    var least = vec4(NOBODY.x);
    for (var first = start + 4u * member.rank; first < end; first += 4u * GROUP_SIZE * UNROLL) {
        let keys = load_keys(row, first, end);
        {% for step in range(UNROLL) -%}
        let exists{{step}} = components_before(first + {{4 * step}}u * GROUP_SIZE, end) | vec4(!RAGGED);
        least = select(least, min(least, keys[{{step}}]), exists{{step}});
        {% endfor %}
    }
    return group_earlier(member, vec2(min(min(least.x, least.y), min(least.z, least.w)), start));
}

// The first of the block's candidates that do not precede `bound`. The whole thread group must call this.
fn leader_of(member: GroupMember, row: u32, block: u32, bound: Partial) -> Partial {
    let start = block * params.block_length;
    let end = min(start + params.block_length, params.length);
    var leader = NOBODY;
    for (var first = start + 4u * member.rank; first < end; first += 4u * GROUP_SIZE * UNROLL) {
        let keys = load_keys(row, first, end);
        {% for step in range(UNROLL) %}{% for at in range(4) -%}
        {
            let candidate = vec2(keys[{{step}}][{{at}}], first + {{4 * step}}u * GROUP_SIZE + {{at}}u);
            let leads = (candidate.y < end) & !precedes(candidate, bound) & precedes(candidate, leader);
            leader = select(leader, candidate, leads);
        }
        {% endfor %}{% endfor %}
    }
    return group_earlier(member, leader);
}
