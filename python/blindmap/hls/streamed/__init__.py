"""DepthViT as an io_stream project: a token a beat, with every layer at work on another patch."""
