from tests.warehouses import postgres, postgres_url, warehouse  # noqa: F401
