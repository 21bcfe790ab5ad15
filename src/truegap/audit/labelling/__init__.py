"""The page on which a person labels the drawn answers blind: served, or as one offline file."""
