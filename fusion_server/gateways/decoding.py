"""What a tag says in one advertisement."""

from collections.abc import Sequence

from crossfix.fusion_server.gateways import bthome
from crossfix.fusion_server.gateways.adverts import Advert, Fields, Make
from crossfix.fusion_server.gateways.frames import plain_readings
from crossfix.fusion_server.gateways.keys import TagKeys
from crossfix.shared.site.payloads import PayloadLayout


def readings_of(
    advert: Advert, make: Make, keys: TagKeys | None, layouts: Sequence[PayloadLayout], now_s: float
) -> Fields:
    """Return unchecked values under the keys of `Telemetry`, or raise BadMessageError.

    Anyone can send under a tag's address. So of a tag with a BTHome key, only what that key proves is believed.
    """
    said: Fields = {}
    if keys and keys.bthome_key:
        for each in advert.structures:
            if each.startswith(bthome.BTHOME):
                said |= bthome.read_encrypted(each, advert.address, keys.bthome_key, keys.guard, now_s)
        return said
    decoded = {key: value for key, value in make.readings(advert.fields).items() if value is not None}
    for each in advert.structures:
        if not each.startswith(bthome.BTHOME):
            said |= plain_readings(each, layouts)
        elif not (decoded and bthome.is_encrypted(each)):  # Or else the gateway has the key.
            said |= bthome.read_plain(each)
    said = decoded | said
    return said | {"button": None} if advert.fields.get("remembered") else said
