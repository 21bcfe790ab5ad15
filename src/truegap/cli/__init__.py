"""The command line: parse the flags, call the public function, and print its result."""
