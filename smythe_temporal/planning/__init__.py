"""Pure: builds requests and parses replies."""
