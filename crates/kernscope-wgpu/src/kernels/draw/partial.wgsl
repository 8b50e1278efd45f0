// What the threads of a draw combine. It is one of:
// - A total: the greatest score, and the sum of the weights if that score weighs one. A negative sum marks NaN or +inf.
// - A contestant: a score with its noise, and its position.
alias Partial = vec2f;

const EMPTY_TOTAL = vec2(LOWEST, 0.0);
const BAD_TOTAL = vec2(0.0, -1.0);
const NO_CONTESTANT = vec2(LOWEST, -1.0);

fn better(a: Partial, b: Partial) -> Partial {
    return select(b, a, a.x > b.x || (a.x == b.x && a.y < b.y));
}
