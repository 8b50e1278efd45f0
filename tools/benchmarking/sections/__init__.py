"""Each section measures one kind of thing, and writes the tables of that name."""
