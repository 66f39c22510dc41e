"""One prefix of an S3 bucket, as files. Other stores that speak S3's protocol work too."""

from __future__ import annotations

import base64
import hashlib
import mimetypes
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import IO, Any

from lakewright.connectors.protocol import Warn
from lakewright.core.errors import LakewrightError, missing_extra
from lakewright.core.locations import Location
from lakewright.core.settings import Strict

try:
    import boto3
    import botocore
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
except ImportError:
    raise missing_extra("s3", "S3") from None

_ABSENT = ("404", "NoSuchKey", "NoSuchBucket", "NotFound")
LOST_RACE = ("412", "PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Options(Strict):
    """What is not given comes from the usual AWS variables and files."""

    endpoint: str | None = None
    region: str | None = None
    profile: str | None = None
    access_key: str | None = None
    secret_key: str | None = None
    session_token: str | None = None
    anonymous: bool = False


class S3Storage:
    def __init__(
        self, location: Location, options: Options, bucket: str, prefix: str, warn: Warn
    ) -> None:
        self._location, self._options, self._warn = location, options, warn
        self.bucket, self.prefix = bucket, prefix
        self.promise = f"The bucket {bucket} is created if it does not exist."

    @cached_property
    def _client(self) -> Any:
        given = self._options
        config = Config(
            connect_timeout=10,
            retries={"mode": "standard", "max_attempts": 4},
            max_pool_connections=16,
            request_checksum_calculation="when_required",  # we send MD5, which every store checks
            signature_version=botocore.UNSIGNED if given.anonymous else None,
        )
        session = boto3.Session(
            given.access_key,
            given.secret_key,
            given.session_token,
            given.region or os.environ.get("AWS_REGION"),  # which boto3 alone ignores
            profile_name=given.profile,
        )
        return session.client("s3", endpoint_url=given.endpoint, config=config)

    def call(
        self, action: str, path: str | None, tolerating: tuple[str, ...] = (), **more: Any
    ) -> Any:
        """One request. Gives None for the error codes that are tolerated."""
        key = {} if path is None else {"Key": self.prefix + path}
        with self._explained():
            try:
                return getattr(self._client, action)(Bucket=self.bucket, **key, **more)
            except ClientError as error:
                if error.response.get("Error", {}).get("Code") not in tolerating:
                    raise
        return None

    def head(self, path: str) -> dict[str, Any] | None:
        """A role without ListBucket is told 403 of a key that does not exist. If it does exist, the
        listing or the conditional write that follows fails."""
        found: dict[str, Any] | None = self.call("head_object", path, (*_ABSENT, "403"))
        return found

    def objects(self, prefix: str = "", must_exist: bool = False) -> Iterator[dict[str, Any]]:
        more: dict[str, str] = {}
        while page := self.call(
            "list_objects_v2",
            None,
            () if must_exist else _ABSENT,
            Prefix=self.prefix + prefix,
            **more,
        ):
            for found in page.get("Contents", []):
                if not found["Key"].endswith("/"):
                    yield found | {"Key": found["Key"].removeprefix(self.prefix)}
            if not page.get("IsTruncated"):
                return
            more = {"ContinuationToken": page["NextContinuationToken"]}

    @contextmanager
    def open(self, path: str, version: str, **more: str) -> Iterator[IO[bytes]]:
        if not (found := self.call("get_object", path, LOST_RACE, IfMatch=version, **more)):
            message = f"{path} changed in {self._location} while it was being read. Run again."
            raise LakewrightError("source_changed", message)
        with self._explained(), closing(found["Body"]) as body:
            yield body

    def ranged(self, path: str, version: str, start: int, end: int) -> bytes:
        with self.open(path, version, Range=f"bytes={start}-{end - 1}") as body:
            return body.read()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Make the bucket if need be, and take it away again if nothing gets published in it."""
        try:
            is_new = self.call("head_bucket", None, _ABSENT) is None
        except LakewrightError:  # a role may be allowed its prefix and not the bucket
            is_new = False
        if is_new:
            region = self._client.meta.region_name
            elsewhere = region not in (None, "us-east-1", "aws-global", "auto")
            where = (
                {"CreateBucketConfiguration": {"LocationConstraint": region}} if elsewhere else {}
            )
            is_new = bool(self.call("create_bucket", None, ("BucketAlreadyOwnedByYou",), **where))
        try:
            yield
        except BaseException:
            with suppress(LakewrightError):
                if is_new and not self.call("list_objects_v2", None, MaxKeys=1).get("Contents"):
                    self.call("delete_bucket", None)
            raise
        if is_new:
            self._warn("bucket_created", f"The bucket {self.bucket} was created.")

    def sizes(self, prefix: str = "") -> dict[str, int]:
        return {found["Key"]: found["Size"] for found in self.objects(prefix)}

    def get(self, path: str) -> tuple[bytes, str] | None:
        found = self.call("get_object", path, _ABSENT)
        with self._explained():
            return (found["Body"].read(), found["ETag"]) if found else None

    def put(self, path: str, data: bytes) -> None:
        self.call("put_object", path, Body=data, ContentMD5=md5(data))

    def swap(self, path: str, data: bytes, version: str | None) -> bool:
        done = self.call(
            "put_object", path, LOST_RACE, Body=data, ContentMD5=md5(data), **condition(version)
        )
        # A retry of a write that did arrive is refused too.
        return bool(done) or (self.get(path) or (None,))[0] == data

    def move(self, path: str, to: str) -> None:
        source = {"Bucket": self.bucket, "Key": self.prefix + path}
        kind = mimetypes.guess_type(to)
        typed: dict[str, Any] = (
            {"ContentType": kind[0], "MetadataDirective": "REPLACE"}
            if kind[0] and not kind[1]
            else {}
        )
        try:
            self.call("copy_object", to, CopySource=source, **typed)
        except LakewrightError:
            if self.head(path):
                raise
        self.delete(path)

    def delete(self, path: str) -> None:
        self.call("delete_object", path, _ABSENT)

    def tidy(self, paths: list[str]) -> None:
        """A bucket has no folders."""

    def require_room(self, path: str) -> None:
        if len((self.prefix + path).encode()) > 1024:
            raise LakewrightError(
                "bad_path", f"An S3 key holds 1,024 bytes. Shorten '{path[:80]}'."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except NoCredentialsError:
            fix = (
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the option `anonymous: true`."
            )
            raise LakewrightError(
                "connection_failed", f"{self._location} needs a login. {fix}"
            ) from None
        except (BotoCoreError, ClientError) as error:
            fix = "Check the bucket's name, the endpoint and your permissions."
            if "AccessDenied" in str(error) and "ListObjects" in str(error):
                fix = (
                    "No one object has that name, and a prefix needs the permission s3:ListBucket."
                )
            message = f"{self._location}: {str(error).splitlines()[-1].rstrip('.')}. {fix}"
            raise LakewrightError("connection_failed", message) from None


def md5(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def condition(version: str | None) -> dict[str, Any]:
    return {"IfMatch": version} if version else {"IfNoneMatch": "*"}
