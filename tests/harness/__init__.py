"""What the black-box tests share: servers to start and raw clients to talk to them."""
