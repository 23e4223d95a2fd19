"""The fusion thread's loop: joining the anchors' messages, solving fixes and shedding load."""
