"""The five architectures of the multi-view paper."""
