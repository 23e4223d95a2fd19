"""MQTT: the broker connection, topics, message layouts, and gathering the parts of a fix."""
