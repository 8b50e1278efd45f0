// Multiplies queries and keys by their own factors before their dot product, which could otherwise overflow.
//
// Expects: `scale_q_element` and `scale_k_element`.

{% for name in ["q", "k"] -%}
fn scale_{{name}}(vector: vec4f) -> vec4f {
    return vec4(
        scale_{{name}}_element(vector.x),
        scale_{{name}}_element(vector.y),
        scale_{{name}}_element(vector.z),
        scale_{{name}}_element(vector.w),
    );
}

{% endfor -%}
