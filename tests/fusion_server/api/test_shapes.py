"""`tsc` checks the pages against the types in shapes.js, and this checks those types against the server."""

import re

from crossfix.fusion_server.api.pages import STATIC
from tests.fusion_server.rest import Served

#: The schemas that the API's description names otherwise.
SCHEMAS = {"Position": "Tag", "Box": "Furniture", "Rule": "AlertRule"} | {
    name: f"{name}View" for name in ("Site", "Floor", "Anchor", "Fault")
}


def test_the_pages_read_only_fields_that_the_server_sends(room):
    with Served(room) as served:
        schemas = served.get(served.client.root + "/openapi.json")["components"]["schemas"]
    shapes = dict(re.findall(r"@typedef \{object\} (\w+)(.*?)\*/", (STATIC / "shapes.js").read_text(), re.DOTALL))
    assert {"Position", "Site", "Anchor", "Alert"} <= shapes.keys()
    for name, text in shapes.items():
        fields = set(re.findall(r"@property \{.*?\} \[?(\w+)", text))
        assert fields and fields <= schemas[SCHEMAS.get(name, name)]["properties"].keys(), name
