"""Finding what is wrong with a site file or a survey, as docs/doctor.md describes it."""
