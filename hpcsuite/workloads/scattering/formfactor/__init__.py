"""The form factor of one shape on a grid of q."""
