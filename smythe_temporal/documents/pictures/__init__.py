"""Pictures of the pages that citations name, with the cited words marked."""
