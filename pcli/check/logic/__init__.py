"""The logical rules: what can go wrong in chains whose structure is sound."""
