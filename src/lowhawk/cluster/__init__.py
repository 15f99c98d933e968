"""Work shared among machines, and files that are on none of them."""
