"""Several servers that share a site. Each holds only its own tags, and learns of the rest only as it must."""
