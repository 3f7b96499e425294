"""The one table of all that bears on scheduling, each entry honoured, refused or reported."""
