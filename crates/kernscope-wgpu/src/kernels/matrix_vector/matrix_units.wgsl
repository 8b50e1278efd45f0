// Up to eight rows of `f16` times 4-bit weights, on matrix units. A workgroup takes COLUMNS columns. In a round each
// thread unpacks one load of 32 weights into workgroup memory, and each of eight subgroups multiplies 16 columns by a
// slice of 64 values of k.
//
// A block has 16 rows, so each row of the left operand lies in two: the first half of the round, and then the second. A
// subgroup's slice is in one of those halves, and only that half's rows of its sums mean anything.
//
// Expects: the macros of `matrix_blocks.wgsl`, `matmul/quantised.wgsl`, `load_a(batch, row, k)` in `f16`,
// `store_with_epilogue(batch, row, column, vec4)`, COLUMNS, UNROLL and `params.{m, k, n}`.

enable f16;
enable wgpu_cooperative_matrix;
// Every branch around a cooperative operation goes the same way in a whole subgroup, which naga cannot see.
diagnostic(off, derivative_uniformity);

{{block_types()}}

const ROWS = 8u;
const SUBGROUPS = 8u;
const COLUMN_BLOCKS = COLUMNS / 16u;
// The loads of one column in a round.
const LOADS = THREADS / COLUMNS;
const ROUND_K = 32u * LOADS;
// These count vec4s. Rows are padded by 16 bytes, which keeps them aligned and spreads them over the memory's banks.
const ROUND = ROUND_K / 4u;
const HALF = ROUND / 2u;
const SLICE = 16u;
const ROW_STRIDE_A = HALF + 2u;
const ROW_STRIDE_B = ROUND + 2u;

{{shared_tile("shared_a", "BlockA", "16u", "ROW_STRIDE_A")}}
{{shared_tile("shared_b", "BlockB", "COLUMNS", "ROW_STRIDE_B", by_column=true)}}
// The sums of two subgroups at a time. More would let fewer workgroups share a compute unit.
{{shared_tile("blocks", "Sums", "32u", "4u")}}

// Where one of the two vec4s of a word's weights lies in a round. Both operands take k in this order, in which
// neighbouring threads write to different banks, whether they hold neighbouring loads or neighbouring words.
fn slot(load: u32, word: u32, second: u32) -> u32 {
    return (2u * word + second) * LOADS + (load + word * LOADS / 4u) % LOADS;
}

// The weights at `first` and four further on in a word, and then the two that follow those. A level in the low bits of
// the `f16` 1024 is that much more than 1024, which spares the slow conversions from integers and to `f16`.
fn unpack_alternating(packed: PackedWeights, word: u32, first: u32) -> vec4<f16> {
    let bits = ((vec2(packed.words[word]) >> (4u * vec2(first, first + 1u))) & vec2(0x000f000fu)) | vec2(0x64006400u);
    return (bitcast<vec4<f16>>(bits) - f16(1024.0 + zero_point(packed))) * f16(packed.scale);
}

// Writes eight values of a row in the order of a word's weights.
fn write_eight(row: u32, index: u32, low: vec4<f16>, high: vec4<f16>) {
    let slots = vec2(slot(index / 4u, index % 4u, 0u), slot(index / 4u, index % 4u, 1u));
    let places = (2u * row + slots / HALF) * ROW_STRIDE_A + slots % HALF;
    write_shared_a(places.x, vec4(low.x, high.x, low.y, high.y));
    write_shared_a(places.y, vec4(low.z, high.z, low.w, high.w));
}

// Where a subgroup's slice starts in a round.
fn slice_start(subgroup: u32) -> u32 {
    return subgroup / COLUMN_BLOCKS * SLICE;
}

{#- A thread moves eight values of the left operand for each of these. -#}
{% set shares = range(32 // COLUMNS) %}
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let first_column = workgroup_number(workgroup) * COLUMNS;
    if first_column >= params.n { return; }
    // Columns, rows and loads past the end repeat the last one.
    let column = min(first_column + thread / LOADS, params.n - 1u);
    let load = thread % LOADS;
    // Which eight values of a row the thread moves.
    let octet = thread % (ROUND_K / 8u);
    {% for share in shares -%}
    let row{{share}} = (thread + {{share}}u * THREADS) / (ROUND_K / 8u);
    {% endfor %}
    var sums = Sums();
    for (var first = 0u; first < params.k; first += UNROLL * ROUND_K) {
        {% for turn in range(UNROLL) -%}
        let k{{turn}} = first + {{turn}}u * ROUND_K;
        var packed{{turn}}: PackedWeights;
        {% for share in shares %}var low{{turn}}_{{share}} = vec4<f16>(); var high{{turn}}_{{share}} = vec4<f16>(); {% endfor %}
        {% endfor -%}
        if loads_together(first) {
            {% for turn in range(UNROLL) -%}
            packed{{turn}} = load_packed(column, min(k{{turn}} + 32u * load, params.k - 32u));
            let start{{turn}} = min(k{{turn}} + 8u * octet, params.k - 8u);
            {% for share in shares -%}
            low{{turn}}_{{share}} = load_a(0u, min(row{{share}}, params.m - 1u), start{{turn}});
            high{{turn}}_{{share}} = load_a(0u, min(row{{share}}, params.m - 1u), start{{turn}} + 4u);
            {% endfor %}{% endfor %}
        }
        {% for turn in range(UNROLL) -%}
        if k{{turn}} < params.k {
            {% for word in range(4) %}{% for second in range(2) -%}
            write_shared_b(thread / LOADS * ROW_STRIDE_B + slot(load, {{word}}u, {{second}}u), unpack_alternating(packed{{turn}}, {{word}}u, {{2 * second}}u));
            {% endfor %}{% endfor -%}
            let exists = k{{turn}} + 8u * octet < params.k;
            {% for share in shares -%}
            write_eight(row{{share}}, octet, select(vec4<f16>(), low{{turn}}_{{share}}, exists), select(vec4<f16>(), high{{turn}}_{{share}}, exists));
            {% endfor -%}
            workgroupBarrier();
            if subgroup < SUBGROUPS { sums = multiply_slice(subgroup, sums); }
            workgroupBarrier();
        }
        {% endfor %}
    }

    // A thread for each vec4 of the result adds up the slices.
    let row = thread / (COLUMNS / 4u) % ROWS;
    let column_vec4 = thread % (COLUMNS / 4u);
    var total = vec4f();
    for (var pair = 0u; pair < SUBGROUPS / 2u; pair++) {
        if subgroup / 2u == pair { store_blocks(subgroup % 2u * 64u, sums); }
        workgroupBarrier();
        for (var other = 2u * pair; other < 2u * pair + 2u; other++) {
            let block_row = 2u * row + slice_start(other) / HALF;
            let stored = read_blocks(other % 2u * 64u + 4u * block_row + column_vec4 % 4u);
            total += select(vec4f(), stored, other % COLUMN_BLOCKS == column_vec4 / 4u);
        }
        workgroupBarrier();
    }
    let result_column = first_column + 4u * column_vec4;
    if thread < params.m * COLUMNS / 4u && result_column < params.n {
        store_with_epilogue(0u, row, result_column, total);
    }
}

fn multiply_slice(subgroup: u32, earlier: Sums) -> Sums {
    let a_start = slice_start(subgroup) % HALF;
    let b_start = subgroup % COLUMN_BLOCKS * 16u * ROW_STRIDE_B + slice_start(subgroup);
    var sums = earlier;
    {% for at in range(0, 16, 4) -%}
    sums = multiply_add(load_shared_a(a_start + {{at}}u), load_shared_b(b_start + {{at}}u), sums);
    {% endfor -%}
    return sums;
}
