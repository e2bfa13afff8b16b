"""Writers, and what pages and plots share."""
