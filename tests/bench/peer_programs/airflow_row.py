"""Airflow: `dag.test()` on SQLite, which runs the tasks in one process with no scheduler or executor."""

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, chain
from work import STEPS, run_step

with DAG("row") as dag:
    chain(*(PythonOperator(task_id=f"step_{n}", python_callable=run_step, op_args=[n]) for n in range(STEPS)))

if __name__ == "__main__":
    dag.test()
