"""Links, placements and collectives."""
