"""Finding where a site's data stops."""
