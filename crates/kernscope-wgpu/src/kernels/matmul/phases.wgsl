// A transposed convolution as a batch of matmuls. Along an axis, the results that lie a stride apart form a phase, and
// only every `period`th tap reaches them. Each phase is a matmul of its own over just those taps, so no time goes to
// the zeros between the inputs.
//
// The batch counts groups and then phases. A row counts images and then positions. k counts steps through the taps, and
// then channels.
//
// Expects: `pixels.wgsl`, `load_weights(group, tap, channel, column)`, the epilogue's functions with the prefix `pixel_`
// by group, image, pixel and column, AXES, `params.{phases, positions}`, and the parameters of each axis that
// `phases.rs` lists.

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
    var strides = vec3(1u);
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

        found.tap += tap * strides.x;
        found.has_tap &= tap < params.taps{{axis}} && here.x < period;
        found.input += input * strides.y;
        found.has_input &= input < params.inputs{{axis}};
        found.output += output * strides.z;
        found.has_output &= output < params.outputs{{axis}};
        strides *= vec3(params.taps{{axis}}, params.inputs{{axis}}, params.outputs{{axis}});
        rest /= counts;
    }
    {% endfor %}
    return found;
}

struct Window {
    image: u32,
    position: u32,
}

fn find_window(number: u32) -> Window {
    return Window(number / params.positions, number % params.positions);
}

fn find_input(batch: u32, window: Window, step: u32) -> TapInput {
    let found = link(batch % params.phases, step, window.position);
    return TapInput(batch / params.phases, found.input, found.has_tap && found.has_input);
}

fn load_b(batch: u32, k: u32, column: u32) -> vec4<Element> {
    let at = tap_and_channel(k);
    let found = link(batch % params.phases, at.x, 0u);
    if !found.has_tap { return vec4<Element>(); }
    return load_weights(batch / params.phases, found.tap, at.y, column);
}

// A position that has no pixel in the result reads the first pixel's inputs, and stores nothing.
fn apply_epilogue(batch: u32, row: u32, column: u32, sums: vec4<Sum>) -> Results {
    let found = link(batch % params.phases, 0u, row % params.positions);
    let pixel = select(0u, found.output, found.has_output);
    return pixel_apply_epilogue(batch / params.phases, row / params.positions, pixel, column, sums);
}

fn store_results(batch: u32, row: u32, column: u32, results: Results) {
    let found = link(batch % params.phases, 0u, row % params.positions);
    if found.has_output {
        pixel_store_results(batch / params.phases, row / params.positions, found.output, column, results);
    }
}

fn store_with_epilogue(batch: u32, row: u32, column: u32, sums: vec4<Sum>) {
    store_results(batch, row, column, apply_epilogue(batch, row, column, sums));
}
