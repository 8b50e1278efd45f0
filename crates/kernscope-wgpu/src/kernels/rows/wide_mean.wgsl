// The mean of each row of 64-bit integers: their exact sum, divided by their number and truncated. A row is shorter
// than 2^31, so three words hold the sum.
//
// Expects: `thread_groups.wgsl`, `load_x(row, column, word)`, the buffer `y`, SIGNED, and `params.length`.

// A 96-bit integer, low word first.
alias Partial = vec3u;

fn sum(a: Partial, b: Partial) -> Partial {
    let low = a.x + b.x;
    let middle_alone = a.y + b.y;
    let middle = middle_alone + u32(low < a.x);
    let carry = u32(middle_alone < a.y) + u32(middle < middle_alone);
    return Partial(low, middle, a.z + b.z + carry);
}

fn negated_if(condition: bool, x: Partial) -> Partial {
    return select(x, sum(~x, Partial(1u, 0u, 0u)), condition);
}

// One word of a long division. `rest` is the remainder of the higher words, and then that of this one.
fn divide_word(word: u32, divisor: u32, rest: ptr<function, u32>) -> u32 {
    var quotient = 0u;
    for (var place = 32u; place > 0u; place--) {
        let digits = (*rest << 1u) | ((word >> (place - 1u)) & 1u);
        let fits = digits >= divisor;
        *rest = select(digits, digits - divisor, fits);
        quotient = (quotient << 1u) | u32(fits);
    }
    return quotient;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let member = join_group(workgroup, thread);
    var total = Partial();
    for (var at = member.rank; at < params.length; at += GROUP_SIZE) {
        let high = load_x(member.row, at, 1u);
        let sign_extension = select(0u, 0u - (high >> 31u), SIGNED);
        total = sum(total, Partial(load_x(member.row, at, 0u), high, sign_extension));
    }
    total = group_sum(member, total);
    if !member.stores || member.rank > 0u { return; }

    let is_negative = (total.z >> 31u) == 1u;
    let size = negated_if(is_negative, total);
    // The mean of nothing is 0, as any integer divided by 0 is.
    let count = max(params.length, 1u);
    // A mean fits two words, so the top word is less than the count.
    var rest = size.z;
    let high = divide_word(size.y, count, &rest);
    let low = divide_word(size.x, count, &rest);
    y[member.row] = negated_if(is_negative, Partial(low, high, 0u)).xy;
}
