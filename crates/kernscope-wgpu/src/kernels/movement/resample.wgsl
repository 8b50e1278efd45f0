// Resamples the middle axes of `[plane, row, column, inner]`. With one axis, there is only column 0.
//
// A thread looks a pixel's taps up once, and uses them for several vec4s of the result, REPEATS at a time. With
// WHOLE_VEC4S, as when channels are last, those lie along `inner`. Without, each component has a pixel of its own, and
// the vec4s lie a slab apart. A slab is one plane, or with SLAB_HAS_PLANES four, so that it is whole vec4s.
//
// Expects: `load_x`, `store_y(index, vec4)`, the type Element, TAPS for each axis, REPEATS, HAS_INNER, and
// `params.{threads, inner}`. For each axis, `load_index0(tap, position)`, `params.{length0, new_length0}` and so on.
// With WEIGHTED `load_weight0` and so on, and without it `load_fill`. With WHOLE_VEC4S `params.threads_per_pixel`, and
// without it SLAB_HAS_PLANES and `params.{planes, slab_planes, slab, slabs_per_thread, elements}`.

{% set AXES = TAPS | length -%}
alias Sample = {{"vec4<Element>" if WHOLE_VEC4S else "Element"}};

// Where a pixel of the result comes from.
struct PixelTaps {
    plane: u32,
    is_inside: bool,
    {% for axis in range(AXES) -%}
    entries{{axis}}: array<u32, {{TAPS[axis]}}>,
    weights{{axis}}: array<Element, {{TAPS[axis]}}>,
    {% endfor %}
}

fn taps_of(pixel: u32) -> PixelTaps {
    var taps: PixelTaps;
    taps.is_inside = true;
    var rest = pixel;
    {% for axis in range(AXES) | reverse -%}
    let position{{axis}} = rest % params.new_length{{axis}};
    rest /= params.new_length{{axis}};
    {% for tap in range(TAPS[axis]) -%}
    {
        let index = load_index{{axis}}({{tap}}u, position{{axis}});
        let entry = clamp(index, 0, i32(params.length{{axis}}) - 1);
        taps.entries{{axis}}[{{tap}}] = u32(entry);
        {% if WEIGHTED -%}
        taps.weights{{axis}}[{{tap}}] = load_weight{{axis}}({{tap}}u, position{{axis}});
        {%- else -%}
        taps.is_inside &= entry == index;
        {%- endif %}
    }
    {% endfor %}{% endfor -%}
    taps.plane = rest;
    return taps;
}

// Samples one row of the input.
fn sample_row(taps: PixelTaps, plane: u32, row: u32, inner: u32) -> Sample {
    {% if AXES == 1 -%}
    return load_x(plane, row, 0u, inner);
    {%- elif WEIGHTED -%}
    return {% for tap in range(TAPS[1]) %}{{" + " if tap > 0 else ""}}taps.weights1[{{tap}}] * load_x(plane, row, taps.entries1[{{tap}}], inner){% endfor %};
    {%- else -%}
    return load_x(plane, row, taps.entries1[0], inner);
    {%- endif %}
}

fn sample_at(taps: PixelTaps, plane: u32, inner: u32) -> Sample {
    {% if WEIGHTED -%}
    return {% for tap in range(TAPS[0]) %}{{" + " if tap > 0 else ""}}taps.weights0[{{tap}}] * sample_row(taps, plane, taps.entries0[{{tap}}], inner){% endfor %};
    {%- else -%}
    return select(load_fill(0u, 0u, 0u, inner), sample_row(taps, plane, taps.entries0[0], inner), taps.is_inside);
    {%- endif %}
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
{% if WHOLE_VEC4S %}
    let pixel = item / params.threads_per_pixel;
    let taps = taps_of(pixel);
    {% for step in range(REPEATS) -%}
    let inner{{step}} = 4u * (item % params.threads_per_pixel + {{step}}u * params.threads_per_pixel);
    var vector{{step}} = vec4<Element>();
    {% endfor -%}
    if loads_together(item) {
        {% for step in range(REPEATS) -%}
        vector{{step}} = sample_at(taps, taps.plane, min(inner{{step}}, params.inner - 4u));
        {% endfor %}
    }
    {% for step in range(REPEATS) -%}
    if inner{{step}} < params.inner { store_y(pixel * params.inner + inner{{step}}, vector{{step}}); }
    {% endfor %}
{% else %}
    let in_slab = 4u * item % params.slab;
    let first_slab = 4u * item / params.slab * params.slabs_per_thread;
    let inner_length = select(1u, params.inner, HAS_INNER);
    {% for at in range(4) -%}
    let taps{{at}} = taps_of((in_slab + {{at}}u) / inner_length);
    let inner{{at}} = (in_slab + {{at}}u) % inner_length;
    {% endfor %}
    for (var slab = first_slab; slab < first_slab + params.slabs_per_thread; slab += REPEATS) {
        var vectors: array<vec4<Element>, REPEATS>;
        if loads_together(slab) {
            {% for step in range(REPEATS) -%}
            let plane{{step}} = (slab + {{step}}u) * params.slab_planes;
            vectors[{{step}}] = vec4(
                {% for at in range(4) -%}
                sample_at(taps{{at}}, min(plane{{step}} + select(0u, taps{{at}}.plane, SLAB_HAS_PLANES), params.planes - 1u), inner{{at}}),
                {% endfor %}
            );
            {% endfor %}
        }
        {% for step in range(REPEATS) -%}
        let at{{step}} = (slab + {{step}}u) * params.slab + in_slab;
        if at{{step}} < params.elements { store_y(at{{step}}, vectors[{{step}}]); }
        {% endfor %}
    }
{% endif %}
}
