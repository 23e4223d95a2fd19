"""The site: the building, its anchors and its settings, as the site file gives them."""

from crossfix.shared.site.file import MAX_FILE_BYTES, load_site
from crossfix.shared.site.site import MAX_ANCHORS, Anchor, Area, Furniture, Site

__all__ = ["MAX_ANCHORS", "MAX_FILE_BYTES", "Anchor", "Area", "Furniture", "Site", "load_site"]
