"""Blobs in an S3 bucket. Credentials, region and endpoint are the AWS SDK's own settings."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from smythe_temporal.spec.errors import BadInput, missing_extra

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import ListObjectsV2OutputTypeDef, ObjectIdentifierTypeDef

CONNECTIONS = 32


class Bucket:
    """`Blobs` as objects below one prefix of a bucket."""

    def __init__(self, url: str) -> None:
        parts = re.fullmatch(r"s3://([\w.-]+)(/[^?#@]*)?", url)
        if not parts:
            # Not shown, since a URL of another shape may hold a password.
            raise BadInput(
                "SMYTHE_STORE must be a folder or s3://BUCKET/PREFIX. Give a server's address in "
                "AWS_ENDPOINT_URL_S3, and its credentials as the AWS SDK takes them."
            )
        if not find_spec("boto3"):
            raise missing_extra("A store on S3", "s3")
        self._name = parts[1]
        self._prefix = "".join(f"{part}/" for part in (parts[2] or "").split("/") if part)

    def read(self, key: str) -> bytes | None:
        """Returns an object's bytes, or None if it is absent."""
        with _as_os_error():
            try:
                found = self._s3.get_object(Bucket=self._name, Key=self._prefix + key)
            except self._s3.exceptions.NoSuchKey:
                return None
            return found["Body"].read()

    def exists(self, key: str) -> bool:
        """Whether the object is there."""
        with _as_os_error():
            try:
                self._s3.head_object(Bucket=self._name, Key=self._prefix + key)
            except self._s3.exceptions.ClientError as error:
                if error.response["Error"]["Code"] == "404":
                    return False
                raise
            return True

    def write(self, key: str, data: bytes) -> None:
        """Stores an object."""
        with _as_os_error():
            self._s3.put_object(Bucket=self._name, Key=self._prefix + key, Body=data)

    def delete_folder(self, key: str) -> None:
        """Deletes the objects under a key, with their older versions."""
        with _as_os_error():
            for page in self._pages(key):
                names = [each["Key"] for each in page.get("Contents", [])]
                if names and self._has_versions(names[0]):
                    self._delete_versions(key)
                    return
                self._delete([{"Key": name} for name in names])

    def folders(self, key: str) -> list[str]:
        """Returns the names of the prefixes directly under a key."""
        with _as_os_error():
            found = [each for page in self._pages(key) for each in page.get("CommonPrefixes", [])]
        return [each["Prefix"].split("/")[-2] for each in found]

    def last_written(self, key: str) -> datetime | None:
        """Returns the time of the newest object under a key, or None if there is none."""
        with _as_os_error():
            found = [each for page in self._pages(key) for each in page.get("Contents", [])]
        return max((each["LastModified"].astimezone(UTC) for each in found), default=None)

    def _pages(self, key: str) -> "Iterable[ListObjectsV2OutputTypeDef]":
        pages = self._s3.get_paginator("list_objects_v2")
        return pages.paginate(Bucket=self._name, Prefix=f"{self._prefix}{key}/", Delimiter="/")

    def _has_versions(self, name: str) -> bool:
        """Asked of an object, since to ask the bucket takes a permission of its own."""
        return "VersionId" in self._s3.head_object(Bucket=self._name, Key=name)

    def _delete_versions(self, key: str) -> None:
        """A plain delete would only hide them."""
        pages = self._s3.get_paginator("list_object_versions")
        for page in pages.paginate(Bucket=self._name, Prefix=f"{self._prefix}{key}/"):
            for found in (page.get("Versions", []), page.get("DeleteMarkers", [])):
                self._delete([{"Key": v["Key"], "VersionId": v["VersionId"]} for v in found])

    def _delete(self, objects: "list[ObjectIdentifierTypeDef]") -> None:
        if not objects:
            return
        answer = self._s3.delete_objects(
            Bucket=self._name, Delete={"Objects": objects, "Quiet": True}
        )
        if refused := answer.get("Errors"):  # they come in a reply of 200
            raise OSError(f"{len(refused)} objects were not deleted ({refused[0].get('Code')})")

    @cached_property
    def _s3(self) -> "S3Client":
        """Made on first use, in a worker thread: it takes half a second, and `list` needs none."""
        import boto3
        from botocore.config import Config

        config = Config(
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard"},
            max_pool_connections=CONNECTIONS,
        )
        client = boto3.Session().client("s3", config=config)
        # Made now, or threads would race to make classes that do not catch each other's errors.
        _ = client.exceptions
        return client


@contextmanager
def _as_os_error() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError, ValueError) as error:
        raise OSError(str(error).rstrip(".")) from error
