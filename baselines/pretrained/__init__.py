"""Our methods on frozen, pretrained networks. None of them is in the paper."""
