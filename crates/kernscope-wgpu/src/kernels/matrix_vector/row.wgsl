// Computes the one row of the left operand into workgroup memory: `before`, then perhaps a norm, then `after`.

var<workgroup> row_quads: array<vec4f, SHARES * THREADS>;
var<workgroup> row_sums: array<f32, THREADS>;

fn load_a(batch: u32, row: u32, term: u32) -> vec4f {
    return row_quads[term / 4u];
}

fn compute_row(thread: u32) {
    {% for share in range(SHARES) -%}
    let inside{{share}} = lanes_before(4u * (thread + {{share}}u * THREADS), params.k);
    {% for input in range(INPUTS) -%}
    let in{{share}}_{{input}} = load_row{{input}}(select(0u, 4u * (thread + {{share}}u * THREADS), inside{{share}}.x));
    {% endfor -%}
    var x{{share}} = select(vec4f(), vec4f({% for lane in range(4) %}
        before({% for input in range(OWN) %}in{{share}}_{{input}}[{{lane}}], {% endfor %}),{% endfor %}
    ), inside{{share}});
    {% endfor %}
    if CENTERED {
        let mean = row_mean(thread, vec4f(){% for share in range(SHARES) %} + x{{share}}{% endfor %});
        {% for share in range(SHARES) -%}
        x{{share}} = select(vec4f(), x{{share}} - mean, inside{{share}});
        {% endfor %}
        workgroupBarrier();
    }
    var scale = 1.0;
    if NORMALISES {
        let squares = vec4f(){% for share in range(SHARES) %} + x{{share}} * x{{share}}{% endfor %};
        scale = inverse_deviation(row_mean(thread, squares));
    }
    {% for share in range(SHARES) -%}
    row_quads[thread + {{share}}u * THREADS] = vec4f({% for lane in range(4) %}
        as_stored(after(x{{share}}[{{lane}}] * scale, {% for input in range(OWN, INPUTS) %}in{{share}}_{{input}}[{{lane}}], {% endfor %})),{% endfor %}
    );
    {% endfor %}
    workgroupBarrier();
}

// The product sees what it would have read from a tensor.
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
