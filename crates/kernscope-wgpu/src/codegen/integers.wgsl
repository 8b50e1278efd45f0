// The functions of one integer type. They wrap, and none divides by zero or overflows in a division.
//
// Expects: the template variables T, which is that type, and FLOATS, the float types that may be converted to it.

{% set signed = T[0] == "i" %}
{% set value_bits = (T[1:] | int) - (1 if signed else 0) %}

{% for name, operator in [("add", "+"), ("sub", "-"), ("mul", "*"), ("and", "&"), ("or", "|"), ("xor", "^")] -%}
fn {{name}}_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} { return a {{operator}} b; }
{% endfor %}
{% for name, operator in [
    ("equal", "=="), ("notequal", "!="), ("less", "<"), ("lessequal", "<="), ("greater", ">"), ("greaterequal", ">="),
] -%}
fn {{name}}_{{T}}(a: {{T}}, b: {{T}}) -> u32 { return u32(a {{operator}} b); }
{% endfor %}
fn select_{{T}}(condition: u32, a: {{T}}, b: {{T}}) -> {{T}} { return select(b, a, condition != 0u); }
fn minimum_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} { return min(a, b); }
fn maximum_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} { return max(a, b); }
fn not_{{T}}(x: {{T}}) -> {{T}} { return ~x; }
fn neg_{{T}}(x: {{T}}) -> {{T}} { return 0 - x; }
fn abs_{{T}}(x: {{T}}) -> {{T}} { return select(x, 0 - x, x < 0); }
fn sign_{{T}}(x: {{T}}) -> {{T}} { return {{T}}(x > 0) - {{T}}(x < 0); }
fn relu_{{T}}(x: {{T}}) -> {{T}} { return max(x, {{T}}(0)); }

// WGSL takes a count modulo the width.
fn shiftleft_{{T}}(x: {{T}}, count: {{T}}) -> {{T}} {
    return select(x << u32(count), {{T}}(0), count < 0 || count >= {{T[1:]}});
}

fn shiftright_{{T}}(x: {{T}}, count: {{T}}) -> {{T}} {
    return select(x >> u32(count), 0 - {{T}}(x < 0), count < 0 || count >= {{T[1:]}});
}

fn div_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} {
    let trivial = b == 0{% if signed %} || b == -1{% endif %};
    return select(a / select(b, {{T}}(1), trivial), a * b, trivial);
}

fn rem_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} {
    return select(a - div_{{T}}(a, b) * b, {{T}}(0), b == 0);
}

fn pow_{{T}}(a: {{T}}, b: {{T}}) -> {{T}} {
    // A negative power is a fraction, unless the base is 1 or -1.
    if b < 0 { return select({{T}}(0), select({{T}}(1), a, (b & 1) == 1), abs_{{T}}(a) == 1); }
    var result = {{T}}(1);
    var square = a;
    for (var bits = b; bits > 0; bits >>= 1u) {
        result = select(result, result * square, (bits & 1) == 1);
        square *= square;
    }
    return result;
}

// WGSL's own conversion stops at the last float below the type's end, and leaves NaN undefined.
{% for F in FLOATS -%}
fn saturate_{{F}}_{{T}}(x: {{F}}) -> {{T}} {
    let half = {{T}}(1) << {{value_bits - 1}}u;
    return select(select({{T}}(x), half - 1 + half, x >= 0x1p{{value_bits}}), {{T}}(0), isnan_{{F}}(x) == 1u);
}
{% endfor %}
