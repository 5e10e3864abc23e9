"""Apache's amazon provider, on moto."""

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.operators.s3 import S3CreateBucketOperator, S3CreateObjectOperator
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.sdk import DAG, ObjectStoragePath, task

BASE = ObjectStoragePath("s3://aws_default@shop/")

with DAG("amazon", schedule=None, default_args={"poke_interval": 0.2}):

    @task
    def copy():
        return (BASE / "in.txt").copy(BASE / "out" / "copy.txt")

    @task
    def read(path):
        listed = [each.key for each in path.parent.iterdir()]
        return [path.read_text(), S3Hook().read_key(path.key, path.bucket), listed]

    @task
    def secret():
        from airflow.providers.amazon.aws.secrets.systems_manager import (
            SystemsManagerParameterStoreBackend,
        )

        backend = SystemsManagerParameterStoreBackend()
        backend.client.put_parameter(
            Name="/airflow/connections/db", Value="mysql://h", Type="String"
        )
        return backend.get_connection("db").host

    bucket = S3CreateBucketOperator(task_id="bucket", bucket_name="shop")
    put = S3CreateObjectOperator(task_id="put", s3_key="s3://shop/in.txt", data="{{ dag.dag_id }}")
    copied = copy()
    bucket >> put >> S3KeySensor(task_id="see", bucket_key="s3://shop/in.txt") >> copied
    bucket >> S3KeySensor(task_id="see_deferred", bucket_key="s3://shop/later.txt", deferrable=True)
    read(copied)
    secret()
