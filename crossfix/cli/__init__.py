"""The `crossfix` command. It only reads options and wires the other packages together."""
