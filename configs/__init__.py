"""Training recipes, installed as `hrgr_benco.configs`."""
