// Multiplies the states of ROWS sequences by the weights of one unit. A thread group of GROUP_SIZE shares the sum.
//
// Expects: `cells.wgsl`, `load_weights(direction, gate × hidden + unit, k)`, WORKGROUP_SIZE, UNROLL, SHUFFLES if a group
// can shuffle, RAGGED if 4 does not divide the units, UNEVEN_TURNS if the threads and UNROLL do not divide their vec4s,
// and with QUANTISED `int8/quantisation.wgsl` and `load_scales`.

{% if not SHUFFLES -%}
var<workgroup> partials: array<vec4u, WORKGROUP_SIZE>;
{% endif %}
fn add_bits(a: vec4u, b: vec4u) -> vec4u { return bitcast<vec4u>(bitcast<vec4f>(a) + bitcast<vec4f>(b)); }

{% for combine in ["add_bits", "max"] -%}
// Combines the members' values, and gives each member the result.
fn group_{{combine}}(thread: u32, own: vec4u) -> vec4u {
    var value = own;
    {% if SHUFFLES -%}
    for (var distance = GROUP_SIZE / 2u; distance > 0u; distance /= 2u) {
        value = {{combine}}(value, subgroupShuffleXor(value, distance));
    }
    {% else -%}
    workgroupBarrier();
    partials[thread] = value;
    workgroupBarrier();
    let first = thread - thread % GROUP_SIZE;
    value = partials[first];
    for (var other = 1u; other < GROUP_SIZE; other++) { value = {{combine}}(value, partials[first + other]); }
    {% endif -%}
    return value;
}
{% endfor %}

// What lies past the last unit may be NaN, so it is cleared in both factors.
fn within_hidden(vector: vec4f, index: u32) -> vec4f {
    if !RAGGED { return vector; }
    return select(vec4f(), vector, components_before(4u * index, params.hidden));
}

// The vec4 of this index in a state.
fn state_vec4(place: Place, slot: u32, sequence: u32, index: u32) -> vec4f {
    let vector = vec4({% for component in range(4) %}read_state(place, slot, sequence, 4u * index + {{component}}u), {% endfor %});
    return within_hidden(vector, index);
}

fn weight_vec4(place: Place, gate: u32, index: u32) -> vec4f {
    return within_hidden(load_weights(place.direction, gate * params.hidden + place.unit, 4u * index), index);
}

{% if QUANTISED -%}
// Each group finds the range for itself, which costs less than another dispatch.
fn quantisation_of_state(place: Place, slot: u32) -> Quantisation {
    var extent = Extent();
    for (var at = place.thread % GROUP_SIZE; at < params.batch * params.vec4s; at += GROUP_SIZE) {
        extent = max(extent, extent_of(state_vec4(place, slot, at / params.vec4s, at % params.vec4s)));
    }
    return quantisation_of(group_max(place.thread, extent.xyxy).xy);
}
{% endif %}

// The products of the member's own sequence. Those of the gates from `first_gate` to `end_gate` are computed.
fn multiply(place: Place, slot: u32, first_gate: u32, end_gate: u32) -> vec4f {
    {% if QUANTISED %}let quantisation = quantisation_of_state(place, slot);{% endif %}
    {% for row in range(ROWS) -%}
    let sequence{{row}} = min(place.first_sequence + {{row}}u, params.batch - 1u);
    var sums{{row}} = vec4f();
    {% endfor %}
    for (var first = place.thread % GROUP_SIZE; first < params.vec4s; first += UNROLL * GROUP_SIZE) {
        // A turn past the end repeats the first.
        {% for turn in range(UNROLL) -%}
        let exists{{turn}} = !UNEVEN_TURNS || first + {{turn}}u * GROUP_SIZE < params.vec4s;
        let index{{turn}} = select(first, first + {{turn}}u * GROUP_SIZE, exists{{turn}});
        var weights{{turn}} = mat4x4f();
        {% for row in range(ROWS) %}var state{{turn}}_{{row}} = vec4f(); {% endfor %}
        {% endfor %}
        if loads_together(first) {
            {% for turn in range(UNROLL) %}{% for gate in range(GATES) -%}
            if first_gate <= {{gate}}u && {{gate}}u < end_gate { weights{{turn}}[{{gate}}] = weight_vec4(place, {{gate}}u, index{{turn}}); }
            {% endfor %}{% for row in range(ROWS) -%}
            state{{turn}}_{{row}} = state_vec4(place, slot, sequence{{row}}, index{{turn}});
            {% endfor %}{% endfor %}
        }
        {% for turn in range(UNROLL) %}{% for row in range(ROWS) %}{% if QUANTISED -%}
        state{{turn}}_{{row}} = encode(state{{turn}}_{{row}}, quantisation) - quantisation.zero_point;
        {% endif %}{% for gate in range(GATES) -%}
        sums{{row}}[{{gate}}] += select(0.0, dot(state{{turn}}_{{row}}, weights{{turn}}[{{gate}}]), exists{{turn}});
        {% endfor %}{% endfor %}{% endfor %}
    }
    var own = vec4f();
    {% for row in range(ROWS) -%}
    let total{{row}} = bitcast<vec4f>(group_add_bits(place.thread, bitcast<vec4u>(sums{{row}})));
    own = select(own, total{{row}}, place.sequence == sequence{{row}});
    {% endfor %}
    {% if QUANTISED %}{% for gate in range(GATES) -%}
    own[{{gate}}] *= quantisation.scale * load_scales(place.direction, {{gate}}u * params.hidden + place.unit);
    {% endfor %}{% endif %}
    return own;
}
