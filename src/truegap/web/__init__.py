"""Web pages that truegap serves on the user's own machine."""
