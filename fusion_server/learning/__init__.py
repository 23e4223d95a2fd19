"""What a running server learns of its site from the traffic."""
