"""What compiled code shares: decorators and their cache, BLAS, and matrices read by rows."""
