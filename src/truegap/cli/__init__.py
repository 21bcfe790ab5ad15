"""The shell's door: parse, call the public function, print."""
