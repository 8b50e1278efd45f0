// The first stage of a split norm: the count, the mean and the sum of squared deviations of each part of each channel.
// Deviations are always taken from a mean, and sets are merged by Chan's formula, so a large mean cancels nothing.
//
// Expects: `pixel_tiles.wgsl`, the buffer `partials`, and `params.{images, channels, tiles_down, parts}`.

// Those of four channels.
struct Moments {
    count: vec4f,
    mean: vec4f,
    squares: vec4f,
}

fn merge(a: Moments, b: Moments) -> Moments {
    let count = a.count + b.count;
    let share = b.count / max(count, vec4(1.0));
    let shift = b.mean - a.mean;
    // An empty set has no mean, and the square of the distance to it could overflow.
    let distance = select(vec4(0.0), shift, a.count * b.count > vec4(0.0));
    return Moments(count, a.mean + shift * share, a.squares + b.squares + distance * distance * a.count * share);
}

// The moments of the thread's pixels in one tile. With `is_whole`, a constant, none of them may lie past the end.
fn tile_moments(image: u32, pixel: u32, channel: u32, is_whole: bool) -> Moments {
    {% for step in range(UNROLL) -%}
    let present{{step}} = vec4(is_whole) | is_present(pixel + {{step}}u * DOWN);
    var vector{{step}} = vec4f();
    {% endfor -%}
    if loads_together(pixel) {
        {% for step in range(UNROLL) -%}
        vector{{step}} = load_pixel(image, pixel + {{step}}u * DOWN, channel);
        {% endfor %}
    }
    var count = vec4(0.0);
    var sum = vec4(0.0);
    {% for step in range(UNROLL) -%}
    count += vec4f(present{{step}});
    sum += select(vec4(0.0), vector{{step}}, present{{step}});
    {% endfor %}
    let mean = sum / max(count, vec4(1.0));
    var squares = vec4(0.0);
    {% for step in range(UNROLL) -%}
    let deviation{{step}} = select(vec4(0.0), vector{{step}} - mean, present{{step}});
    squares += deviation{{step}} * deviation{{step}};
    {% endfor %}
    return Moments(count, mean, squares);
}

var<workgroup> of_threads: array<Moments, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let number = workgroup_number(workgroup);
    let channel = first_channel(number, thread);
    let part = number / params.tiles_across % params.parts;
    let image = number / params.tiles_across / params.parts;
    let is_inside = image < params.images && channel < params.channels;

    // The parts take tiles in turn, from the last to the first. The cache then still holds the end of the image from
    // the kernel that wrote it, and will hold its start for the shader that normalises.
    var moments = Moments();
    var turn = part;
    // Only the last tile can reach past the end. On 16-bit elements, testing for that would limit the others' rate.
    if is_inside && turn == 0u {
        moments = tile_moments(image, first_pixel(params.tiles_down - 1u, thread), channel, false);
        turn += params.parts;
    }
    for (; is_inside && turn < params.tiles_down; turn += params.parts) {
        moments = merge(moments, tile_moments(image, first_pixel(params.tiles_down - 1u - turn, thread), channel, true));
    }

    for (var half = THREADS / 2u; half >= ACROSS; half /= 2u) {
        if thread >= half && thread < 2u * half { of_threads[thread] = moments; }
        workgroupBarrier();
        if thread < half { moments = merge(moments, of_threads[thread + half]); }
    }

    if !is_inside || thread >= ACROSS { return; }
    {% for at in range(4) -%}
    if channel + {{at}}u < params.channels {
        let place = (image * params.channels + channel + {{at}}u) * params.parts + part;
        partials[place] = vec4(moments.count[{{at}}], moments.mean[{{at}}], moments.squares[{{at}}], 0.0);
    }
    {% endfor %}
}
