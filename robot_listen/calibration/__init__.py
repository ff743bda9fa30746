"""Measures how speech really reaches the microphones, and compares that with the array's file."""
