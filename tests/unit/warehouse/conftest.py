from tests.mariadb_server import mariadb  # noqa: F401
from tests.warehouses import postgres, postgres_url, warehouse  # noqa: F401
