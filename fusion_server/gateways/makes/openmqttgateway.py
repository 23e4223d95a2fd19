"""OpenMQTTGateway and Theengs Gateway: `home/<gateway>/BTtoMQTT/<address>`."""

from crossfix.fusion_server.gateways.adverts import (
    Advert,
    Delivery,
    Fields,
    Make,
    address,
    hex_bytes,
    ibeacon,
    level_dbm,
    number,
    object_of,
    positive,
    presence,
)
from crossfix.fusion_server.gateways.frames import MAKERS_DATA, SERVICE_DATA, beacon_in

#: The Theengs decoder's codes. Each maker's buttons have their own, and these are Shelly's.
_SHELLY_PRESSES = {1.0: "press", 2.0: "double_press", 3.0: "triple_press", 9.0: "long_press", 11.0: "hold_press"}


def _gateway_of(topic: list[str]) -> str | None:
    return topic[1] if topic[2:3] in (["BTtoMQTT"], ["LWT"]) else None


def _read(topic: list[str], payload: bytes) -> Delivery:
    if topic[2] == "LWT":
        return presence(payload)
    fields, structures = object_of(payload), []
    if "rssi" not in fields:  # Its settings, or an answer to a command.
        return Delivery()
    if makers := hex_bytes(fields.get("manufacturerdata")):
        structures.append(MAKERS_DATA + makers)
    if type(uuid := fields.get("servicedatauuid")) is str and len(short := hex_bytes(uuid.removeprefix("0x"))) == 2:
        structures.append(SERVICE_DATA + short[::-1] + hex_bytes(fields.get("servicedata")))
    beacon = beacon_in(structures) or ibeacon(fields.get("uuid"), fields.get("major"), fields.get("minor"))
    # It can be set to give an iBeacon's UUID as the id.
    sender = fields.get("mac") if fields.get("id") == fields.get("uuid") else fields.get("id")
    return Delivery([Advert(address(sender), level_dbm(fields["rssi"]), fields, beacon, structures)])


def _readings(fields: Fields) -> Fields:
    button = fields.get("button")
    if fields.get("brand") == "Shelly":
        button = _SHELLY_PRESSES.get(number(button))
    elif type(button) is int:
        button = button > 0
    return {
        "battery_percent": fields.get("batt"),
        "battery_v": positive(fields.get("volt")),
        "battery_low": fields.get("lowbatt"),
        "temperature_c": fields.get("tempc"),
        "moving": fields.get("moving"),
        "button": button,
        "packet": fields.get("packet"),
    }


#: By default, OpenMQTTGateway rests for 55 s after each scan.
MAKE = Make(
    "openmqttgateway",
    ("home/+/BTtoMQTT/+", "home/+/LWT"),
    _gateway_of,
    _read,
    pause_s=70,
    expiry_s=150,
    readings=_readings,
)
