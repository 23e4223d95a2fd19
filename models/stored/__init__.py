"""What serves only the checkpoints that earlier releases stored. Nothing new is trained with it."""
