"""Passing on the payloads that an anchor hears with its angles. The server decodes them."""

import orjson

from crossfix.shared.transport.adverts import AdvertsMessage, RawAdvert
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.topics import Topics

#: A payload that has not changed is passed on again this often.
REPEAT_S = 0.5


class PayloadRelay:
    """A tag sends the same payload with every packet, up to fifty times a second. Times are monotonic."""

    def __init__(self, site_name: str, anchor_id: str) -> None:
        self._topic = Topics(site_name).of("payloads", anchor_id)
        self._waiting: list[RawAdvert] = []
        #: By tag, the payload last passed on in this period.
        self._sent: dict[str, str] = {}
        self._turned_s = 0.0

    def add(self, adverts: list[RawAdvert], now_s: float) -> None:
        """Take what has been heard."""
        if now_s > self._turned_s + REPEAT_S:
            self._sent, self._turned_s = {}, now_s
        for advert in adverts:
            if self._sent.get(advert["address"]) != advert["data"]:
                self._sent[advert["address"]] = advert["data"]
                self._waiting.append(advert)

    def take_messages(self) -> list[Message]:
        """Return what to publish."""
        adverts, self._waiting = self._waiting, []
        return [Message(self._topic, orjson.dumps(AdvertsMessage(adverts=adverts)), qos=1)] if adverts else []
