"""Loads a CSV or Parquet file into DuckDB with dlt, as Arrow tables, which is its fastest way."""

import sys

import dlt
import pyarrow
import pyarrow.csv
import pyarrow.parquet

file = sys.argv[1]
if file.endswith(".parquet"):
    rows = pyarrow.parquet.read_table(file)
else:
    types = {"order_id": pyarrow.int64(), "amount": pyarrow.decimal128(38, 9), "day": pyarrow.date32()}
    rows = pyarrow.csv.read_csv(file, convert_options=pyarrow.csv.ConvertOptions(column_types=types))
target = dlt.destinations.duckdb("peer.duckdb")
pipeline = dlt.pipeline("bench", pipelines_dir="peer_pipelines", destination=target, dataset_name="loaded")
pipeline.run(rows, table_name="sales", loader_file_format="parquet")
