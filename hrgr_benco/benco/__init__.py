"""The only package that imports IMDLBenCo: its registry, datasets, loops and baseline networks."""
