// Keeps a compiler from putting off loads.
//
// Expects: `params.zero`, which every shader has.

// Always true, which a compiler cannot know. Left to itself, it moves each load down to its first use, so that a thread
// waits for them one after another. Loads under a branch on this all start before the thread goes on. `index` must
// change with each round of any loop around the branch, or the branch is moved out of the loop.
fn loads_together(index: u32) -> bool {
    return (index & params.zero) == 0u;
}
