"""Typed settings for each command, and the recipes that fill them."""
