"""One parser for each make of gateway."""

from crossfix.fusion_server.gateways.makes import espresense, meraki, minew, openmqttgateway, scanner

MAKES = (espresense.MAKE, openmqttgateway.MAKE, minew.MAKE, meraki.MAKE, scanner.MAKE)
#: By the first level of their topics.
MAKE_OF_ROOT = {each.partition("/")[0]: make for make in MAKES for each in make.filters}
#: The topics of all gateways. A broker that has none need not let the server read them.
GATEWAY_FILTERS = [each for make in MAKES for each in make.filters]
