"""What every part of Crossfix agrees on: the site, reports, messages, bundles and the maths."""
