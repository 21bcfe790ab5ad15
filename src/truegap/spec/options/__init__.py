"""Each option, declared once. Its flag, help and setting follow, and a test holds Python to it."""
