"""The collector of `pack`: a model, compiled by the user's torch."""
