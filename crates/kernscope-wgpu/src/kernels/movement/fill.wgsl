// Fills a buffer with two alternating words. Unlike a clear, a dispatch does not end the pass.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let quad = thread_number(workgroup, thread);
    if quad < params.threads {
        y[quad] = vec2(params.even, params.odd).xyxy;
    }
}
