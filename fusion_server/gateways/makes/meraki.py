"""Cisco Meraki's access points: `meraki/v1/mr/<network>/<access point>/ble/<address>`."""

from crossfix.fusion_server.gateways.adverts import Advert, Delivery, Make, address, level_dbm, object_of
from crossfix.shared.reports.identities import address_of


def _gateway_of(topic: list[str]) -> str | None:
    """A whole network has one login, so it must not be able to speak as a gateway that has a name."""
    return topic[4] if len(topic) >= 7 and topic[5] == "ble" and address_of(topic[4]) else None


def _read(topic: list[str], payload: bytes) -> Delivery:
    fields = object_of(payload)
    return Delivery([Advert(address(fields.get("clientMac", topic[6])), level_dbm(fields.get("rssi")), fields)])


#: An access point sends nothing while it hears nothing, and has no last will.
MAKE = Make(
    "meraki",
    ("meraki/v1/mr/+/+/ble/#", "Meraki/v1/mr/+/+/ble/#"),
    _gateway_of,
    _read,
    pause_s=10,
    expiry_s=300,
)
