"""Letting in gateways that run nothing of ours: each gets a login that can speak only as itself."""

import re
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from crossfix.shared.errors import InputError
from crossfix.shared.reports.identities import address_of
from crossfix.shared.site.schema import explain

MAKES = ("espresense", "openmqttgateway", "minew", "meraki")
#: In a folder of credentials, the make of each gateway by its id.
GATEWAYS = Path("broker/gateways.json")
#: ESPresense has no TLS, so this port is opened for as long as one has a login.
PLAIN_PORT = 1883

#: By make, what to enter in a gateway besides its login.
SETTINGS = {
    "espresense": "Set its Room to {id}. It has no TLS, so keep it on a network that you trust.",
    "openmqttgateway": (
        "Name it {id}, under the base topic home/. For Theengs Gateway, set publish_topic "
        "to home/{id}/BTtoMQTT and lwt_topic to home/{id}/LWT."
    ),
    "minew": "Leave its topic as it is, and choose a JSON format.",
    "meraki": "This one login serves all access points of a network. Leave the topic as it is, and turn on BLE.",
}


def enrolled_gateways(folder: Path) -> dict[str, str]:
    """Return the make of each gateway that has a login in a folder of credentials."""
    path = folder / GATEWAYS
    try:
        return TypeAdapter(dict[str, str]).validate_json(path.read_bytes()) if path.exists() else {}
    except ValidationError as error:
        raise InputError(f"{path} must be a JSON object of makes by id: {explain(error)}") from error


def gateway_rights(name: str, make: str) -> tuple[list[str], list[str]]:
    """Return the topics that a gateway may read, and those on which it may publish. It reads nothing of the site."""
    if make == "meraki":
        return [], [f"{root}/v1/mr/+/+/ble/#" for root in ("meraki", "Meraki")]
    if make == "minew":
        if (address := address_of(name)) is None:
            raise InputError(f"the id of a Minew gateway is its address, as on its label, and {name!r} is none")
        return [], [f"/{model}/{each}/status" for model in ("gw", "mg3") for each in (address.lower(), address)]
    if make not in MAKES or not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise InputError(f"the id {name!r} cannot be a name in {make}'s topics: use letters, digits, - and _")
    if make == "openmqttgateway":
        return [f"home/{name}/#"], [f"home/{name}/#"]
    # Through their settings, nodes tell each other which beacons are nodes. A room's name is in lower case.
    shared = [f"espresense/rooms/{name.lower()}/#", "espresense/settings/+/config"]
    return shared, [*shared, f"espresense/devices/+/{name.lower()}"]
