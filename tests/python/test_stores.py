"""Object stores, through rclone, moto, Azurite and mocks."""

import base64
import json
import os
import re
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

import boto3
import ckptscope
import pytest
from answers import FIXTURES
from azure.storage.blob import BlobServiceClient, generate_container_sas
from servers import Answer, issued, mock, started

ROOT = FIXTURES / "deeprec-hash-table"
KEY, SECRET = "DUMMYKEYID", "dummy#se;cret"
DENIED: Answer = (403, {}, "<Error><Code>AccessDenied</Code></Error>")


def rclone(folder, *more):
    options = (
        "--read-only",
        "--addr",
        "127.0.0.1:PORT",
        "--config",
        f"{folder}/rclone.conf",
        "--cache-dir",
        str(folder),
    )
    return started("rclone", "serve", "s3", str(ROOT), *options, *more)


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    """Each case is a bucket."""
    with rclone(tmp_path_factory.mktemp("rclone")) as url:
        yield url


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """The same, and it checks signatures."""
    with rclone(tmp_path_factory.mktemp("rclone"), "--auth-key", f"{KEY},{SECRET}") as url:
        yield url


@pytest.fixture
def given(monkeypatch):
    def give(config=None, credentials=None, **variables):
        folder = Path.home() / ".aws"
        folder.mkdir(exist_ok=True)
        for name, text in {"config": config, "credentials": credentials}.items():
            if text is not None:
                (folder / name).write_text(text)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return give


def reads(url="s3://basic"):
    checkpoint = ckptscope.open(url)
    return checkpoint.check().sound and not ckptscope.diff(ROOT / "basic", checkpoint).differs


def key_of(request):
    match = re.search("Credential=([^/]*)", request.headers.get("Authorization", ""))
    return match and match[1]


def test_a_credentials_file_as_people_write_it(private, given):
    credentials = f"# mine\n[Work] ; the team's\nAWS_ACCESS_KEY_ID = {KEY}  # rotated\nAws_Secret_Access_Key={SECRET}\n"
    given(
        f"[profile Work]\nendpoint_url = {private}\ns3 =\n  addressing_style = path\n", credentials, AWS_PROFILE="Work"
    )
    assert reads() and reads("s3a://basic/model.ckpt-1000")


def test_a_public_bucket_asks_no_metadata_service(public, given):
    asked = []
    with mock(lambda request: asked.append(request.path) or DENIED) as metadata:
        given(AWS_ENDPOINT_URL=public, AWS_EC2_METADATA_DISABLED="", AWS_EC2_METADATA_SERVICE_ENDPOINT=metadata)
        assert reads() and not asked


def test_a_machines_role(private, given):
    def metadata(request):
        if request.command == "PUT":
            return 200, {}, "session"
        assert request.headers["X-aws-ec2-metadata-token"] == "session"
        return 200, {}, issued(KEY, SECRET) if request.path.endswith("/trainer") else "trainer"

    with mock(metadata) as url:
        given(AWS_ENDPOINT_URL=private, AWS_EC2_METADATA_SERVICE_ENDPOINT=url)
        with pytest.raises(ckptscope.UnreachableError, match="the request was anonymous"):
            reads()
        given(AWS_EC2_METADATA_DISABLED="")
        assert reads()


def test_a_containers_credentials_are_renewed_before_they_expire(public, given):
    ends = {}

    def agent(request):
        assert request.headers["Authorization"] == "dummy-pass"
        key = f"KEY{len(ends)}"
        ends[key] = time.time() + 2
        return 200, {}, issued(key, SECRET, 2)

    late = []
    with mock(agent) as url, mock(lambda request: late.append(time.time() > ends[key_of(request)]), public) as store:
        given(
            AWS_ENDPOINT_URL=store,
            AWS_CONTAINER_CREDENTIALS_FULL_URI=url,
            AWS_CONTAINER_AUTHORIZATION_TOKEN="dummy-pass",
        )
        checkpoint = ckptscope.open("s3://basic")
        time.sleep(2.1)
        assert checkpoint.check().sound and not late[-1] and 2 <= len(ends) < len(late)


def test_keys_that_are_replaced_in_their_file(public, given):
    valid = ["FIRST"]
    file = "[default]\naws_access_key_id = {}\naws_secret_access_key = dummy\n"
    with mock(
        lambda request: None if key_of(request) in valid else (400, {}, "<Code>ExpiredToken</Code>"), public
    ) as store:
        given(credentials=file.format("FIRST"), AWS_ENDPOINT_URL=store)
        checkpoint = ckptscope.open("s3://basic")
        valid[:] = ["SECOND"]
        with pytest.raises(ckptscope.UnreachableError, match="400 ExpiredToken"):
            checkpoint.check()
        given(credentials=file.format("SECOND"))
        assert checkpoint.check().sound


def test_a_program_that_gives_credentials(private, given, tmp_path):
    script = tmp_path / "my keys.py"
    given(f'[default]\ncredential_process = "{sys.executable}" "{script}"\n', AWS_ENDPOINT_URL=private)
    script.write_text(f"print({issued(KEY, SECRET)!r})")
    assert reads()
    script.write_text(f"print({SECRET!r})")
    with pytest.raises(ckptscope.UnreachableError, match="no credentials could be had") as failure:
        reads()
    assert SECRET not in str(failure.value)


def test_a_bucket_in_another_region(public, given):
    def judge(request):
        if "/eu-west-1/s3/" not in request.headers["Authorization"]:
            return 301, {"x-amz-bucket-region": "eu-west-1"}, "<Error><Code>PermanentRedirect</Code></Error>"

    with mock(judge, public) as store:
        given(AWS_ENDPOINT_URL=store, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET)
        assert reads()


def test_roles_that_are_assumed(given, tmp_path):
    with started(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "PORT") as url:
        session = boto3.Session(KEY, SECRET, region_name="us-east-1")
        s3, iam = (session.client(name, endpoint_url=url) for name in ("s3", "iam"))
        s3.create_bucket(Bucket="models")
        for file in (ROOT / "basic").iterdir():
            s3.upload_file(file, "models", f"runs/a+b/{file.name}")
        for odd in ("runs/a+b/", "runs/a+b//logs"):
            s3.put_object(Bucket="models", Key=odd)

        def policy(**statement):
            return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})

        trust = policy(Action="sts:AssumeRole", Principal={"AWS": "*"})
        role = iam.create_role(RoleName="reader", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
        iam.put_role_policy(RoleName="reader", PolicyName="read", PolicyDocument=policy(Action="s3:*", Resource="*"))
        iam.create_user(UserName="job")
        iam.put_user_policy(UserName="job", PolicyName="assume", PolicyDocument=policy(Action="sts:*", Resource="*"))
        keys = iam.create_access_key(UserName="job")["AccessKey"]

        (tmp_path / "token").write_text("dummy-identity")
        given(AWS_ENDPOINT_URL=url, AWS_ROLE_ARN=role, AWS_WEB_IDENTITY_TOKEN_FILE=tmp_path / "token")
        assert reads("s3://models/runs/a+b")
        assert "cannot be read" in ckptscope.open("s3://models/runs/a+b").about.notes[0]

        # From here on, moto checks signatures and policies.
        urlopen(Request(f"{url}/moto-api/reset-auth", b"0", {"Content-Type": "text/plain"})).close()
        base = f"[base]\naws_access_key_id = {keys['AccessKeyId']}\naws_secret_access_key = {keys['SecretAccessKey']}\n"
        given(f"[profile reader]\nrole_arn = {role}\nsource_profile = base\n", base, AWS_PROFILE="base")
        with pytest.raises(ckptscope.UnreachableError, match="403"):
            ckptscope.checkpoints("s3://models/")
        given(AWS_PROFILE="reader")
        assert ckptscope.checkpoints("s3://models/")[0].step == 1000


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "not that of an object store"),
        ("<html><body>Sign in</body></html>", "not that of an object store"),
        ("<ListBucketResult><NextContinuationToken>t</NextContinuationToken></ListBucketResult>", "repeats one page"),
    ],
)
def test_a_listing_that_cannot_be_finished_is_not_taken_for_the_whole(given, body, words):
    with mock(lambda _: (200, {}, body)) as store:
        given(AWS_ENDPOINT_URL=store)
        with pytest.raises(ckptscope.UnreachableError, match=words):
            reads()


def test_serving_a_store(private, given):
    given(AWS_ENDPOINT_URL=private, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET)
    with ckptscope.view("s3://two-steps") as viewer:
        assert ckptscope.diff(viewer.url).tables == ckptscope.diff(ROOT / "two-steps").tables
        # This comparison runs here, and fetches the bytes.
        assert not ckptscope.diff(viewer.url, ROOT / "two-steps").differs
        with pytest.raises(OSError, match="404"):
            urlopen(viewer.url.replace("#token=", "~files/expected.json?access="))
    with ckptscope.view("s3://two-steps/model.ckpt-1000") as viewer:
        assert [one.step for one in ckptscope.checkpoints(viewer.url)] == [1000]


def test_google(public, given):
    """Google's XML API lists and reads as S3 does."""
    token = (200, {}, json.dumps({"access_token": "dummy-bearer", "expires_in": 3600}))
    given(STORAGE_EMULATOR_HOST=public)
    assert reads("gs://basic")
    with (
        mock(lambda _: token) as metadata,
        mock(
            lambda request: None if request.headers["Authorization"] == "Bearer dummy-bearer" else DENIED, public
        ) as store,
    ):
        host = metadata.removeprefix("http://")
        given(STORAGE_EMULATOR_HOST=store, GCE_METADATA_HOST=host, GCE_METADATA_IP=host)
        with pytest.raises(ckptscope.UnreachableError, match="GOOGLE_APPLICATION_CREDENTIALS.*anonymous"):
            reads("gs://basic")
        given(NO_GCE_CHECK="")
        assert reads("gs://basic")


def test_azure(given, tmp_path):
    key = base64.b64encode(b"dummy-key").decode()
    options = ("--blobHost", "127.0.0.1", "--blobPort", "PORT", "--location", str(tmp_path))
    flags = ("--disableTelemetry", "--skipApiVersionCheck")
    asked = []
    with (
        started("azurite-blob", *options, *flags, env={**os.environ, "AZURITE_ACCOUNTS": f"team:{key}"}) as url,
        mock(lambda request: asked.append(request.path) or DENIED) as metadata,
    ):
        connection = f"DefaultEndpointsProtocol=http;AccountName=team;AccountKey={key};BlobEndpoint={url}/team;"
        container = BlobServiceClient.from_connection_string(connection).create_container("models")
        for file in (ROOT / "basic").iterdir():
            container.upload_blob(f"my run/{file.name}", file.read_bytes())
        given(AZURE_SKIP_SIGNATURE="false", IDENTITY_ENDPOINT=metadata, AZURE_STORAGE_CONNECTION_STRING=connection)
        assert reads("az://models/my run") and reads("abfss://models@team.dfs.core.windows.net/my run/") and not asked
        given(AZURE_STORAGE_CONNECTION_STRING="", AZURE_STORAGE_ACCOUNT="team", AZURE_STORAGE_ENDPOINT=f"{url}/team")
        with pytest.raises(ckptscope.UnreachableError, match="AZURE_STORAGE_ACCOUNT.*anonymous"):
            reads("az://models/my run")
        assert asked
        given(
            AZURE_STORAGE_SAS_TOKEN=generate_container_sas("team", "models", key, permission="rl", expiry="2099-01-01")
        )
        assert reads("az://models/my run")
