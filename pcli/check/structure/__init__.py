"""The structural rules: what a chain names must exist and fit."""
