"""Reading gateways that give only levels, and what tags say of themselves in their advertisements."""
