"""Who speaks, and whether to the robot: wake words, voices and the person who is attended to."""
