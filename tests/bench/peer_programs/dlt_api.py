"""Loads the pages of a web API into DuckDB with dlt's REST source, in full or as a delta with a key."""

import sys

import dlt
from dlt.sources.rest_api import rest_api_source

url, kind = sys.argv[1:]
endpoint = {"path": url, "data_selector": "data", "paginator": {"type": "json_link", "next_url_path": "next"}}
orders = {"name": "orders", "endpoint": endpoint}
if kind == "delta":
    endpoint["incremental"] = {"cursor_path": "changed"}
    orders |= {"primary_key": "id", "write_disposition": "merge"}
source = rest_api_source({"client": {"base_url": url}, "resources": [orders]})
target = dlt.destinations.duckdb("peer.duckdb")
pipeline = dlt.pipeline("bench", pipelines_dir="peer_pipelines", destination=target, dataset_name="loaded")
pipeline.run(source, loader_file_format="parquet")
