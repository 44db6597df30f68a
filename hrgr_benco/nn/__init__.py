"""Networks, in plain PyTorch modules. Nothing here imports IMDLBenCo."""
