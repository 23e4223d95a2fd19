"""What a receiver should measure of a tag at a place, and how it errs."""
