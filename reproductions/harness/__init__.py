"""What the scripts of the tables and figures share."""
