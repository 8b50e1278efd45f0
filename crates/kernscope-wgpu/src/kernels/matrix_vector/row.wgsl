// Computes the one row of a matmul's left operand into workgroup memory: a prologue, then perhaps a norm, then an
// epilogue.
//
// Expects: `load_row0` and so on for each of INPUTS, of which the first PROLOGUE_INPUTS go to `row_prologue` and the
// rest to `row_epilogue`, `inverse_deviation`, VEC4S_PER_THREAD, CENTERED, NORMALISES, ROW_TYPE, STEP and `params.k`.

var<workgroup> row_vec4s: array<vec4f, VEC4S_PER_THREAD * THREADS>;
var<workgroup> row_sums: array<f32, THREADS>;

// Where a vec4 of the row is kept. With long steps, neighbouring threads would all read one bank of the memory, so each
// eight vec4s are then in another order.
fn row_slot(index: u32) -> u32 {
    return select(index, index ^ (index / 8u % 8u), STEP > 8u);
}

fn load_a(batch: u32, row: u32, k: u32) -> vec4f {
    return row_vec4s[row_slot(k / 4u)];
}

fn compute_row(thread: u32) {
    {% for step in range(VEC4S_PER_THREAD) -%}
    let inside{{step}} = components_before(4u * (thread + {{step}}u * THREADS), params.k);
    {% for input in range(INPUTS) -%}
    let in{{step}}_{{input}} = load_row{{input}}(select(0u, 4u * (thread + {{step}}u * THREADS), inside{{step}}.x));
    {% endfor -%}
    var x{{step}} = select(vec4f(), vec4f({% for component in range(4) %}
        row_prologue({% for input in range(PROLOGUE_INPUTS) %}in{{step}}_{{input}}[{{component}}], {% endfor %}),{% endfor %}
    ), inside{{step}});
    {% endfor %}
    if CENTERED {
        let mean = row_mean(thread, vec4f(){% for step in range(VEC4S_PER_THREAD) %} + x{{step}}{% endfor %});
        {% for step in range(VEC4S_PER_THREAD) -%}
        x{{step}} = select(vec4f(), x{{step}} - mean, inside{{step}});
        {% endfor %}
        workgroupBarrier();
    }
    var scale = 1.0;
    if NORMALISES {
        let squares = vec4f(){% for step in range(VEC4S_PER_THREAD) %} + x{{step}} * x{{step}}{% endfor %};
        scale = inverse_deviation(row_mean(thread, squares));
    }
    {% for step in range(VEC4S_PER_THREAD) -%}
    row_vec4s[row_slot(thread + {{step}}u * THREADS)] = vec4f({% for component in range(4) %}
        as_stored(row_epilogue(x{{step}}[{{component}}] * scale, {% for input in range(PROLOGUE_INPUTS, INPUTS) %}in{{step}}_{{input}}[{{component}}], {% endfor %})),{% endfor %}
    );
    {% endfor %}
    workgroupBarrier();
}

// The matmul sees what it would have read from a tensor.
fn as_stored(value: f32) -> f32 {
    return {% if ROW_TYPE == "f32" %}value{% else %}from_{{ROW_TYPE}}(to_{{ROW_TYPE}}(value)){% endif %};
}

fn row_mean(thread: u32, own: vec4f) -> f32 {
    const LEADING = 16u;
    var sum = dot(own, vec4(1.0));
    row_sums[thread] = sum;
    workgroupBarrier();
    if thread < LEADING {
        for (var other = LEADING; other < THREADS; other += LEADING) { sum += row_sums[thread + other]; }
        row_sums[thread] = sum;
    }
    workgroupBarrier();
    sum = 0.0;
    for (var leader = 0u; leader < LEADING; leader++) { sum += row_sums[leader]; }
    return sum / f32(params.k);
}
