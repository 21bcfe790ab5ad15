"""Python's door: each public function, with its keywords. The work is loaded on the first call."""
