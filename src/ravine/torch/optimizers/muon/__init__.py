"""Muon for the hidden matrices of a model, and AdamW for the rest."""
