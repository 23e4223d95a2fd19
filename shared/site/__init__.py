"""The site: the building, its anchors and its settings, as the site file gives them."""

from crossfix.shared.site.area import Area, Furniture
from crossfix.shared.site.file import MAX_FILE_BYTES, load_site
from crossfix.shared.site.site import BUILTIN, MAX_ANCHORS, Anchor, Site

__all__ = ["BUILTIN", "MAX_ANCHORS", "MAX_FILE_BYTES", "Anchor", "Area", "Furniture", "Site", "load_site"]
