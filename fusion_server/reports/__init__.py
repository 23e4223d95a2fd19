"""Daily totals of each tag, summed from the history, and the reports that are made of them."""
