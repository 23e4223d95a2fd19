"""Shipping each revision to the anchors, undoing it, and finding radios that the site does not know."""
