"""The maths of the `likelihood` engine, as docs/likelihood.md describes it."""
