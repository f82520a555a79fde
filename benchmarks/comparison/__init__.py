"""cbmq and its peers, side by side."""
