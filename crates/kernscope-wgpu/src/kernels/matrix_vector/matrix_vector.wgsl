// A product of a few rows. A team of threads sums a quad of columns of every row, and each member takes STEP terms
// at a time. `load_step` fetches their weights, and `four_terms` gives some as a matrix with a column for each term.

const TEAMS = THREADS / TEAM;
// Neighbouring threads should read neighbouring memory: the next terms or the next columns.
const MEMBER_STEP = select(TEAMS, 1u, BY_COLUMN);
// The members that add up the sums of the others, before the first adds up theirs.
const LEADERS = 1u << (countTrailingZeros(TEAM) / 2u);

var<workgroup> partials: array<vec4f, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let place = thread / MEMBER_STEP % TEAM;
    let team = workgroup_number(workgroup) * TEAMS + select(thread % TEAMS, thread / TEAM, BY_COLUMN);
    // A team past the last quad repeats that quad, to reach the same barriers, but stores nothing.
    let quad = min(team, params.quads - 1u);
    let batch = quad / ((params.n + 3u) / 4u);
    let column = quad % ((params.n + 3u) / 4u) * 4u;

    {% if COMPUTES_ROW %}compute_row(thread);{% endif %}
    {% for row in range(ROWS) -%}
    var sum{{row}} = vec4f();
    {% endfor %}
    for (var first = place * STEP; first < params.k; first += UNROLLED * TEAM * STEP) {
        // No load is under a branch, so all of them can be under way at once. A step past the end repeats the first.
        {% for turn in range(UNROLLED) -%}
        let counts{{turn}} = first + {{turn}}u * TEAM * STEP < params.k;
        let term{{turn}} = select(first, first + {{turn}}u * TEAM * STEP, counts{{turn}});
        let step{{turn}} = load_step(batch, term{{turn}}, column);
        {% endfor %}
        {% for turn in range(UNROLLED) %}{% for at in range(0, STEP, 4) -%}
        {
            let weights = four_terms(step{{turn}}, {{at}}u);
            {% for row in range(ROWS) -%}
            sum{{row}} += select(vec4f(), product(batch, {{row}}u, term{{turn}} + {{at}}u, weights), counts{{turn}});
            {% endfor %}
        }
        {% endfor %}{% endfor %}
    }
    {% for row in range(ROWS) -%}
    sum{{row}} = team_sum(thread, place, sum{{row}});
    {% endfor %}
    if place == 0u && team == quad {
        {% for row in range(ROWS) -%}
        finish(batch, {{row}}u, column, sum{{row}});
        {% endfor %}
    }
}

fn product(batch: u32, row: u32, term: u32, weights: mat4x4f) -> vec4f {
    if !RAGGED { return weights * load_a(batch, row, term); }
    // What lies past the last term may be NaN, so it is left out and not multiplied by zero.
    let a = load_a(batch, row, select(0u, term, term < params.k));
    let counts = lanes_before(term, params.k);
    return {% for lane in range(4) %}select(vec4f(), weights[{{lane}}] * a[{{lane}}], counts[{{lane}}]){{ " + " if lane < 3 else ";" }}{% endfor %}
}

// Only the first member gets the team's sum.
fn team_sum(thread: u32, place: u32, own: vec4f) -> vec4f {
    if TEAM == 1u { return own; }
    var sum = own;
    if ROWS > 1u { workgroupBarrier(); }
    partials[thread] = sum;
    workgroupBarrier();
    if place < LEADERS {
        for (var other = LEADERS; other < TEAM; other += LEADERS) { sum += partials[thread + other * MEMBER_STEP]; }
        partials[thread] = sum;
    }
    workgroupBarrier();
    if place == 0u {
        for (var other = 1u; other < LEADERS; other++) { sum += partials[thread + other * MEMBER_STEP]; }
    }
    return sum;
}
