// A kernel finds each of its rows of the left operand once, before its loop. A stored row needs no finding.

alias Row = u32;

fn find_row(row: u32) -> Row { return row; }
