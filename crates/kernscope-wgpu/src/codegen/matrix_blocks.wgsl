{#- Macros for the kernels on matrix units. Those work on *blocks* of 16 × 16, whatever the device's matrices. A block is
    one cooperative matrix of 16 × 16, or four of 8 × 8: top left, top right, bottom left and bottom right.

    Expects: MATRIX_SIZE, LOADS_FROM_VEC4S and EMULATED. -#}

{#- Declares the types BlockA and BlockB of `f16` and Sums of `f32`, and `multiply_add`. -#}
{%- macro block_types() -%}
{% if MATRIX_SIZE == 16 -%}
alias BlockA = coop_mat16x16<f16, A>;
alias BlockB = coop_mat16x16<f16, B>;
alias Sums = coop_mat16x16<f32, C>;

fn multiply_add(a: BlockA, b: BlockB, sums: Sums) -> Sums { return coopMultiplyAdd(a, b, sums); }
{%- else -%}
alias QuarterOfBlockA = coop_mat8x8<f16, A>;
alias QuarterOfBlockB = coop_mat8x8<f16, B>;
alias QuarterOfSums = coop_mat8x8<f32, C>;
alias BlockA = array<QuarterOfBlockA, 4>;
alias BlockB = array<QuarterOfBlockB, 4>;
alias Sums = array<QuarterOfSums, 4>;

fn multiply_add(a: BlockA, b: BlockB, sums: Sums) -> Sums {
    var result = sums;
    {% if EMULATED -%}
    // A software driver compiles each multiplication to thousands of instructions, so this loop must stay a loop.
    for (var term = params.zero; term < 8u; term++) {
        result = add_term(a, b, result, term);
    }
    {% else %}{% for term in range(8) -%}
    result = add_term(a, b, result, {{term}}u);
    {% endfor %}{% endif -%}
    return result;
}

// Adds one of the eight products of a quarter of `a` and a quarter of `b`.
fn add_term(a: BlockA, b: BlockB, sums: Sums, term: u32) -> Sums {
    let k = term / 4u;
    let row = term / 2u % 2u;
    let column = term % 2u;
    var result = sums;
    result[2u * row + column] = coopMultiplyAdd(a[2u * row + k], b[2u * k + column], sums[2u * row + column]);
    return result;
}
{%- endif %}
{%- endmacro -%}

{#- Orders what the threads of a subgroup do in workgroup memory. Mesa's software driver counts a subgroup barrier as one
    of the whole workgroup, which goes wrong when subgroups pass different numbers of them. It needs none, since it runs
    a subgroup as one vector. -#}
{%- macro subgroup_barrier() -%}
{{"" if EMULATED else "subgroupBarrier();"}}
{%- endmacro -%}

{#- Declares `name`, an array in workgroup memory that holds blocks of the type `block`. It has `rows` rows, which lie
    `stride` vec4s apart. With `by_column`, its rows are the columns of its blocks.

    These functions come with it. Each takes the index of a vec4, which for a block is its first.
    - `read_NAME(index)` and `write_NAME(index, vector)` move one vec4.
    - `load_NAME(index)` gives a block, and `store_NAME(index, sums)` stores Sums. A whole subgroup must call them. -#}
{%- macro shared_tile(name, block, rows, stride, by_column=false) -%}
{% set element = "f32" if block == "Sums" else "f16" -%}
{% set entries_per_vec4 = 1 if LOADS_FROM_VEC4S else 4 -%}
{% set order = "" if by_column else "T" -%}

{% if LOADS_FROM_VEC4S -%}
var<workgroup> {{name}}: array<vec4<{{element}}>, {{rows}} * {{stride}}>;

fn read_{{name}}(index: u32) -> vec4<{{element}}> { return {{name}}[index]; }
fn write_{{name}}(index: u32, vector: vec4<{{element}}>) { {{name}}[index] = vector; }
{%- else -%}
var<workgroup> {{name}}: array<{{element}}, 4u * {{rows}} * {{stride}}>;

fn read_{{name}}(index: u32) -> vec4<{{element}}> {
    let first = 4u * index;
    return vec4({{name}}[first], {{name}}[first + 1u], {{name}}[first + 2u], {{name}}[first + 3u]);
}

fn write_{{name}}(index: u32, vector: vec4<{{element}}>) {
    {% for component in range(4) -%}
    {{name}}[4u * index + {{component}}u] = vector[{{component}}];
    {% endfor %}
}
{%- endif %}

{% if MATRIX_SIZE == 16 -%}
{% set place = "&" ~ name ~ "[" ~ entries_per_vec4 ~ "u * index], " ~ entries_per_vec4 ~ "u * " ~ stride -%}
fn load_{{name}}(index: u32) -> {{block}} { return coopLoad{{order}}<{{block}}>({{place}}); }
{% if block == "Sums" -%}
fn store_{{name}}(index: u32, sums: Sums) { coopStore{{order}}(sums, {{place}}); }
{%- endif %}
{%- else -%}
// Where a quarter of the block at `index` starts in the array.
fn quarter_of_{{name}}(index: u32, quarter: u32) -> u32 {
    let place = vec2(quarter / 2u, quarter % 2u){{".yx" if by_column else ""}};
    return {{entries_per_vec4}}u * (index + 8u * place.x * {{stride}} + 2u * place.y);
}

fn load_{{name}}(index: u32) -> {{block}} {
    return {{block}}(
        {% for quarter in range(4) -%}
        coopLoad{{order}}<QuarterOf{{block}}>(&{{name}}[quarter_of_{{name}}(index, {{quarter}}u)], {{entries_per_vec4}}u * {{stride}}),
        {% endfor %}
    );
}
{% if block == "Sums" %}
fn store_{{name}}(index: u32, sums: Sums) {
    {% for quarter in range(4) -%}
    coopStore{{order}}(sums[{{quarter}}], &{{name}}[quarter_of_{{name}}(index, {{quarter}}u)], {{entries_per_vec4}}u * {{stride}});
    {% endfor %}
}
{%- endif %}
{%- endif %}
{%- endmacro -%}
