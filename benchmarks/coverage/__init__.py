"""The coverage study: how often each default interval and verdict is right."""
