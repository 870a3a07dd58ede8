"""The data source, on a cluster of two executors, against the engine's own answers."""

import os
import re
import sys

import ckptscope
import ckptscope.spark
import pytest
from answers import FIXTURES, ROOT
from pyspark.sql import SparkSession

HASH_TABLES = FIXTURES / "deeprec-hash-table"
DIFF, DUPLICATES = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "spark.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def spark():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.sql.shuffle.partitions", "2").config("spark.task.maxFailures", "1")
    with builder.getOrCreate() as session:
        ckptscope.spark.register(session)
        yield session


def load(spark, path, table="emb", **options):
    return spark.read.format("ckptscope").options(table=table, **options).load(str(path))


def test_a_diff(spark):
    for view, step in {"old": 1000, "new": 2000}.items():
        load(spark, HASH_TABLES / "two-steps", step=step, columns="values").createOrReplaceTempView(view)
    [ours] = ckptscope.diff(HASH_TABLES / "two-steps", columns="values").tables
    counts = {change: ours[change] for change in ("added", "removed", "changed", "unchanged")}
    assert dict(spark.sql(DIFF).collect()) == counts and min(counts.values()) > 0


def test_duplicates(spark):
    load(spark, HASH_TABLES / "duplicate-id", columns="partition").createOrReplaceTempView("stored")
    ours = ckptscope.open(HASH_TABLES / "duplicate-id")["emb"].rows("duplicate", copies=True, columns="partition")
    [found] = spark.sql(DUPLICATES).collect()
    assert ({found.id}, found.partitions) == (set(ours["id"]), sorted(ours["partition"]))


def test_partitions_are_tasks(spark, large):
    tasks = load(spark, large, columns="id").selectExpr("spark_partition_id() as task").groupBy("task").count()
    assert [rows for _, rows in sorted(tasks.collect())] == [
        one.rows for one in ckptscope.open(large)["emb"].about.partitions
    ]


def test_unsigned_values(spark):
    path = FIXTURES / "tensorflow" / "all-dtypes"
    assert [row["values"] for row in load(spark, path, "uint64").collect()] == ckptscope.open(path)["uint64"][
        :
    ].tolist()


def test_damage_fails_the_job_unless_its_column_is_left_out(spark):
    path = HASH_TABLES / "flipped-bit"
    with pytest.raises(Exception, match="checksum"):
        load(spark, path).count()
    only_ids = spark.read.format("ckptscope").schema("id long").option("table", "emb").load(str(path))
    assert only_ids.count() == len(ckptscope.open(path)["emb"])
    with pytest.raises(Exception, match="data-00002"):
        load(spark, HASH_TABLES / "missing-shard").count()
