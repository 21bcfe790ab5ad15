"""Parts that the answers to several questions share."""
