"""The published measurements of each study, and how they are predicted."""
