"""The demo's MQTT broker, on loopback: `python -m crossfix.ops.embedded_broker PORT`."""

import asyncio
import logging
import sys

from amqtt.broker import Broker

from crossfix.ops.processes import stop_with_launcher


async def serve(port: int) -> None:
    """Run until the process is ended."""
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    await Broker(config).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    stop_with_launcher()
    logging.basicConfig(level=logging.CRITICAL)
    asyncio.run(serve(int(sys.argv[1])))
