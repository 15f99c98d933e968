"""Other makers' exported models."""
