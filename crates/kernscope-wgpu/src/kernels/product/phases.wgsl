// A transposed convolution as products. Along an axis, the results that lie a stride apart form a phase, and
// only every `period`th tap reaches them. Each phase is a product of its own over just those taps, so no time
// goes to the zeros between the inputs. A batch counts groups and then phases; a term, channels and then steps.

struct Link {
    tap: u32,
    // Whether the phase has a tap at this step.
    has_tap: bool,
    input: u32,
    has_input: bool,
    output: u32,
    has_output: bool,
}

// What a step through a phase's taps connects at a position. All three count through all spatial axes.
fn link(phase: u32, step: u32, position: u32) -> Link {
    var found = Link(0u, true, 0u, true, 0u, true);
    var rest = vec3(phase, step, position);
    var pitch = vec3(1u);
    {% for axis in range(AXES) | reverse %}
    {
        let stride = params.stride{{axis}};
        let period = params.period{{axis}};
        let counts = vec3(stride, params.steps{{axis}}, params.positions{{axis}});
        let here = rest{% if axis > 0 %} % counts{% endif %};
        // Phases are numbered by their first tap. If stride and dilation share a factor, the later have none.
        let first_tap = here.x % period;
        let reach = first_tap * params.dilation{{axis}} + here.x / period;
        let offset = (reach + stride - params.before{{axis}} % stride) % stride;
        let tap = first_tap + here.y * period;
        // Before the first input this wraps, and so is out of range too.
        let input = here.z + (offset + params.before{{axis}}) / stride - reach / stride - here.y * params.leap{{axis}};
        let output = here.z * stride + offset;

        found.tap += tap * pitch.x;
        found.has_tap &= tap < params.taps{{axis}} && here.x < period;
        found.input += input * pitch.y;
        found.has_input &= input < params.inputs{{axis}};
        found.output += output * pitch.z;
        found.has_output &= output < params.outputs{{axis}};
        pitch *= vec3(params.taps{{axis}}, params.inputs{{axis}}, params.outputs{{axis}});
        rest /= counts;
    }
    {% endfor %}
    return found;
}

fn weight_at(batch: u32, row: u32, term: u32) -> Element {
    let found = link(batch % params.phases, term % params.steps, 0u);
    if term >= params.k || !found.has_tap { return Element(); }
    return load_weights(batch / params.phases, term / params.steps, row, found.tap);
}

fn input_at(batch: u32, term: u32, position: u32) -> Element {
    let found = link(batch % params.phases, term % params.steps, position);
    if !found.has_tap || !found.has_input { return Element(); }
    return load_x(batch / params.phases, term / params.steps, found.input);
}

fn load_a(batch: u32, row: u32, term: u32) -> vec4<Element> {
    return vec4({% for lane in range(4) %}weight_at(batch, row, term + {{lane}}u), {% endfor %});
}

fn load_b(batch: u32, term: u32, position: u32) -> vec4<Element> {
    return vec4({% for lane in range(4) %}input_at(batch, term, position + {{lane}}u), {% endfor %});
}

fn finish(batch: u32, row: u32, position: u32, quad: vec4<Sum>) {
    for (var lane = 0u; lane < min(4u, params.n - position); lane++) {
        let found = link(batch % params.phases, 0u, position + lane);
        if found.has_output {
            finish_one(batch / params.phases, row, found.output, quad[lane]);
        }
    }
}
