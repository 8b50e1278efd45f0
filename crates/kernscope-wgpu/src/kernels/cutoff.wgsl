// One round of radix selection. It first learns a byte of the cutoff from the histograms of the round before. Then each
// workgroup takes a part of a row, and sums the weights of the values that start with the known bytes, by their next byte.
// With STORES all four bytes are known, and a workgroup stores the cutoff of a row.
//
// Expects: the buffers `histograms` and `searches`, PARTS and `params.{rows, round}`. With STORES, `store_y`. Otherwise
// `load_values` as bits, `load_weights`, `load_targets`, UNROLL and `params.length`.

// A histogram has a bin for each thread.
const_assert THREADS == 256u;
const SIGN = 0x80000000u;

struct Search {
    // The leading bytes of the cutoff's key.
    prefix: u32,
    // The weight that the values with that prefix must still contribute. Zero means that there is no cutoff.
    missing: u32,
}

var<workgroup> totals: array<u32, THREADS>;
var<workgroup> run_totals: array<u32, 16>;
var<workgroup> found: Search;

// The search with one more byte, from the round before.
fn narrowed(row: u32, thread: u32) -> Search {
    let earlier = (params.round - 1u) * params.rows + row;
    var search: Search;
    {% for part in range(PARTS) %}var part{{part}} = 0u; {% endfor %}
    if loads_together(earlier) {
        search = searches[earlier];
        {% for part in range(PARTS) -%}
        part{{part}} = histograms[(earlier * PARTS + {{part}}u) * THREADS + thread];
        {% endfor %}
    }
    let total = 0u{% for part in range(PARTS) %} + part{{part}}{% endfor %};
    totals[thread] = total;
    if thread == 0u { found = Search(0u, 0u); }
    workgroupBarrier();

    // The weight of all greater bins: first within the thread's run of 16, and then that of the later runs.
    var above = 0u;
    {% for bin in range(1, 16) -%}
    above += select(0u, totals[thread / 16u * 16u + {{bin}}u], {{bin}}u > thread % 16u);
    {% endfor -%}
    if thread % 16u == 0u { run_totals[thread / 16u] = above + total; }
    workgroupBarrier();
    {% for run in range(1, 16) -%}
    above += select(0u, run_totals[{{run}}], {{run}}u > thread / 16u);
    {% endfor %}
    if above < search.missing && total >= search.missing - above {
        found = Search((search.prefix << 8u) | thread, search.missing - above);
    }
    workgroupBarrier();
    return found;
}

{% if STORES -%}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    const NEGATIVE_INFINITY = 0xff800000u;
    let row = workgroup_number(workgroup);
    if row >= params.rows { return; }
    let search = narrowed(row, thread);
    let bits = select(~search.prefix, search.prefix ^ SIGN, search.prefix >= SIGN);
    if thread == 0u { store_y(row, select(bits, NEGATIVE_INFINITY, search.missing == 0u)); }
}
{% else -%}
var<workgroup> bins: array<atomic<u32>, THREADS>;

fn count(search: Search, bits: u32, weight: u32) {
    // As unsigned numbers, keys have the order of their floats.
    let key = select(bits | SIGN, ~bits, bits >= SIGN);
    let leading = key >> (24u - 8u * params.round);
    if (leading >> 8u) == search.prefix && weight > 0u { atomicAdd(&bins[leading & 255u], weight); }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = workgroup_number(workgroup) / PARTS;
    let part = workgroup_number(workgroup) % PARTS;
    if row >= params.rows { return; }
    var search = Search(0u, load_targets(row));
    if params.round > 0u { search = narrowed(row, thread); }
    atomicStore(&bins[thread], 0u);
    workgroupBarrier();

    for (var first = part * THREADS * UNROLL + thread; first < params.length; first += PARTS * THREADS * UNROLL) {
        {% for turn in range(UNROLL) -%}
        let at{{turn}} = first + {{turn}}u * THREADS;
        var bits{{turn}} = 0u;
        var weight{{turn}} = 0u;
        {% endfor -%}
        if loads_together(first) {
            {% for turn in range(UNROLL) -%}
            bits{{turn}} = load_values(row, min(at{{turn}}, params.length - 1u));
            weight{{turn}} = load_weights(row, min(at{{turn}}, params.length - 1u));
            {% endfor %}
        }
        {% for turn in range(UNROLL) -%}
        count(search, bits{{turn}}, select(0u, weight{{turn}}, at{{turn}} < params.length));
        {% endfor %}
    }
    workgroupBarrier();

    let own = params.round * params.rows + row;
    histograms[(own * PARTS + part) * THREADS + thread] = atomicLoad(&bins[thread]);
    if part == 0u && thread == 0u { searches[own] = search; }
}
{% endif %}
