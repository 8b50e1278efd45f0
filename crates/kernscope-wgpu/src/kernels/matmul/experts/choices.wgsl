// The expert that was chosen for a row. If it is not one of this call's, the result is at least `params.experts`.
//
// Expects: `load_choices(row)` and `params.first_expert`.

fn expert_of_row(row: u32) -> u32 {
    return bitcast<u32>(load_choices(row)) - params.first_expert;
}
