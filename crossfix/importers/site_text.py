"""Writing an imported site as a site file."""

import tomlkit

from crossfix.shared.site import Site


def site_text(site: Site, comments: list[str]) -> str:
    """Return TOML with every key that differs from its default."""
    keys = site.model_dump(mode="json", exclude_defaults=True)
    for array in keys.get("arrays", {}).values():
        if "board" in array:
            del array["elements_m"]
    return "".join(f"# {comment}\n" for comment in comments) + tomlkit.dumps(keys)
