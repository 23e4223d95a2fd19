"""Vendors' formats, as pure parsers. Their signs and units end here."""
