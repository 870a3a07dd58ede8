"""A PySpark data source. Each partition of a table is a task.

>>> ckptscope.spark.register(spark)
>>> spark.read.format("ckptscope").option("table", "user_id").load("/shared/ctr")
"""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping

import pyarrow
from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import BinaryType, StructType

from ._checkpoint import open
from ._errors import BadRequestError
from ._selection import Selection

OPTIONS = ("path", "table", "step", "columns", "binary", "vocabulary", "key_type", "value_type", "temp_dir")
# Spark has no unsigned integers.
SIGNED = {
    pyarrow.uint8(): pyarrow.int16(),
    pyarrow.uint16(): pyarrow.int32(),
    pyarrow.uint32(): pyarrow.int64(),
    pyarrow.uint64(): pyarrow.decimal128(20),
}


def register(spark: SparkSession) -> None:
    """Makes the format "ckptscope" known to `spark`."""
    spark.dataSource.register(CheckpointSource)


def _in_spark(kind: pyarrow.DataType) -> pyarrow.DataType:
    if pyarrow.types.is_fixed_size_list(kind):
        return pyarrow.list_(_in_spark(kind.value_type))
    return SIGNED.get(kind, kind)


class CheckpointSource(DataSource):
    """The checkpoint is chosen once, when the frame is made, so every task reads the same step or fails."""

    def __init__(self, options: MutableMapping[str, str]) -> None:
        super().__init__(options)
        if unknown := [name for name in options if name.lower() not in OPTIONS]:
            raise BadRequestError(f"there is no option {unknown[0]}. There are {', '.join(OPTIONS)}")
        if "path" not in options or "table" not in options:
            raise BadRequestError('name one checkpoint and its table: .option("table", NAME).load(PATH)')

        checkpoint = open(
            options["path"],
            step=options.get("step"),
            vocabulary=options.get("vocabulary"),
            key_type=options.get("key_type"),
            value_type=options.get("value_type"),
            temp_dir=options.get("temp_dir"),
        )

        columns = [name.strip() for name in options["columns"].split(",")] if "columns" in options else None
        is_binary = options.get("binary", "false").lower() == "true"
        self.rows: Selection = checkpoint[options["table"]].select(columns, binary=is_binary)

    @classmethod
    def name(cls) -> str:
        return "ckptscope"

    def schema(self) -> StructType:
        fields = pyarrow.schema(self.rows)
        return from_arrow_schema(pyarrow.schema([field.with_type(_in_spark(field.type)) for field in fields]))

    def reader(self, schema: StructType) -> DataSourceReader:
        is_binary = any(field.dataType == BinaryType() for field in schema)
        rows = self.rows.select(schema.fieldNames(), binary=is_binary or None)
        return PartitionReader(rows, schema)


class PartitionReader(DataSourceReader):
    def __init__(self, rows: Selection, schema: StructType) -> None:
        self.rows = rows
        # This raises for damage that is known, such as a lost partition, which would leave no task to fail.
        self.count = rows.partitions
        self.schema = schema

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(number) for number in (range(self.count) if self.count else [None])]

    def read(self, partition: InputPartition) -> Iterator[pyarrow.RecordBatch]:
        wanted = to_arrow_schema(self.schema, timezone="UTC")
        for batch in pyarrow.RecordBatchReader.from_stream(self.rows.select(partition=partition.value)):
            yield batch.select(wanted.names).cast(wanted)
