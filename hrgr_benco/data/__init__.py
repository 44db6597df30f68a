"""Datasets as downloaded: pairing, reading, checking and synthesis. Imports neither torch nor BenCo."""
