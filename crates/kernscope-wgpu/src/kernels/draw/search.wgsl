// Radix selection of the greatest key such that it and all greater ones weigh enough. Each round's histogram tells one
// byte of it. Weights are integers, so the order of their sums cannot change the result.
//
// Expects: `scores.wgsl`, the buffers `histograms` and `searches`, and ROUNDS.

// A histogram has a bin for each thread.
const_assert THREADS == 256u;
const BYTES = BITS / 8u;
// The bins are summed in runs of this many.
const RUN = 16u;

struct Search {
    // The least key that earlier searches have left.
    least: u32,
    // The bytes of the wanted key that are known.
    prefix: u32,
    // The weight that the keys with that prefix must still contribute.
    missing: u32,
}

// The weights in a thread's own bin, in all greater bins, and in the whole histogram.
struct Bin {
    own: u32,
    above: u32,
    whole: u32,
}

var<workgroup> bin_weights: array<u32, THREADS>;
var<workgroup> run_weights: array<u32, THREADS / RUN>;
var<workgroup> found: Search;

// The whole workgroup must call this. `histogram` counts over all rows and rounds.
fn bin_of(histogram: u32, thread: u32) -> Bin {
    var bin = Bin(atomicLoad(&histograms[histogram * THREADS + thread]), 0u, 0u);
    bin_weights[thread] = bin.own;
    if thread == 0u { found = Search(); }
    workgroupBarrier();
    for (var other = 1u; other < RUN; other++) {
        bin.above += select(0u, bin_weights[thread / RUN * RUN + other], other > thread % RUN);
    }
    if thread % RUN == 0u { run_weights[thread / RUN] = bin.above + bin.own; }
    workgroupBarrier();
    for (var run = 0u; run < THREADS / RUN; run++) {
        bin.above += select(0u, run_weights[run], run > thread / RUN);
        bin.whole += run_weights[run];
    }
    return bin;
}

// The search with one more byte. The whole workgroup must call this.
fn narrowed(search: Search, bin: Bin, thread: u32) -> Search {
    if bin.above < search.missing && bin.own >= search.missing - bin.above {
        found = Search(search.least, (search.prefix << 8u) | thread, search.missing - bin.above);
    }
    workgroupBarrier();
    return found;
}

// The least key that is left by a search that knows all its bytes.
fn cutoff_of(search: Search) -> u32 {
    return search.prefix << (32u - BITS);
}
