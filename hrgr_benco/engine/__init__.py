"""Training, testing, predicting and exporting."""
