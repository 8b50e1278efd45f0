// Fills a buffer with two alternating words. Unlike a clear, a dispatch does not end the compute pass.
//
// Expects: the buffer `y`, and `params.{threads, even, odd}`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item < params.threads {
        y[item] = vec2(params.even, params.odd).xyxy;
    }
}
