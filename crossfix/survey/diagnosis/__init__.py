"""Finding what is wrong with a site file or a survey, as docs/guides/faults.md describes it."""
