"""Editing a network, and starting the new one from what the old one had learned."""
