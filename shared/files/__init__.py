"""Reading and writing tables, as people save them."""
