"""Fans an export out on Spark, and reads the Parquet back as one dataset.

    spark-submit examples/spark_export.py /shared/ctr/model.ckpt-2000 user_id /shared/user_id 64

Every executor needs `ckptscope` on its PATH, and must see the checkpoint and the new folder at the same paths.
Name the checkpoint by its prefix: a folder's newest checkpoint may change while the job runs.
"""

import json
import subprocess
import sys
from pathlib import Path

from pyspark.sql import SparkSession


def export(prefix: str, table: str, folder: str, part: int, parts: int) -> int:
    """Writes one part and gives its number of rows. A task that Spark retries writes the same file again."""
    file = f"{folder}/part-{part:05}.parquet"
    command = ["ckptscope", "export", prefix, table, "--part", f"{part}/{parts}", "-o", file, "--force", "--json"]
    return int(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["rows"])


def main(prefix: str, table: str, folder: str, parts: int) -> None:
    Path(folder).mkdir(parents=True)
    spark = SparkSession.builder.appName("ckptscope export").getOrCreate()
    numbers = spark.sparkContext.parallelize(range(1, parts + 1), parts)
    written = numbers.map(lambda part: export(prefix, table, folder, part, parts)).sum()

    rows = spark.read.parquet(Path(folder).resolve().as_uri())
    rows.printSchema()
    print(f"{written} rows written, {rows.count()} read back, {rows.select('id').distinct().count()} distinct ids")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
