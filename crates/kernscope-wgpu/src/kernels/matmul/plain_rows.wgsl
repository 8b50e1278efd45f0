// `find_row` for a left operand that is stored as a matrix. A matmul kernel calls it once for each of its rows, before
// its loop, so that a convolution can do its divisions there.
//
// Expects: nothing generated.

alias Row = u32;

fn find_row(row: u32) -> Row { return row; }
