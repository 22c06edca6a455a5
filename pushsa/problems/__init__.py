"""What the agents solve: samples, and the drift that they give."""
