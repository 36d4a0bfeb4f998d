"""The state database: schema, queries and liveness."""
