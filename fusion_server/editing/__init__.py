"""Changing a site file: checked saves, revisions, plans, and the geometry that the editor asks for."""
