"""Running and looking after a site: the demo, benchmark, doctor, recorder, training and deployment."""
