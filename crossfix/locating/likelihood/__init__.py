"""The maths of the `likelihood` engine, as docs/internals/tracking.md describes it."""
