"""The residual network of the likelihood-map paper."""
