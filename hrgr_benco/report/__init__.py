"""Tables, plots and HTML pages made from results on disk. Nothing here imports torch."""
