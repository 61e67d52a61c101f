"""What an hls4ml project asks of the vendor's tool and of the part, counted from its C++."""
