"""Other solvers, each called as its own documentation suggests and at its default tolerance."""
