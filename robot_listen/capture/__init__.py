"""Where live audio comes from: sound cards, the ring buffer and paced files."""
