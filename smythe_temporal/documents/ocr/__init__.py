"""OCR, for the pages that a reader could only say were pictures."""
