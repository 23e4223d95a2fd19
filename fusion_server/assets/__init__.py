"""The things that tags are fixed to: their names, kinds and labels, and where they were last seen."""
