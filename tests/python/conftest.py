import os
import shutil

import pytest
from answers import FIXTURES, run

CLOUD_SETTINGS = ("AWS_", "AZURE_", "GOOGLE_", "GCE_", "S3_", "IDENTITY_", "STORAGE_", "SERVICE_ACCOUNT", "JUPYTERHUB_")


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch, tmp_path_factory):
    """No test has this machine's credentials or proxies, or asks its metadata service."""
    for name in list(os.environ):
        if name.startswith(CLOUD_SETTINGS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK", "AZURE_SKIP_SIGNATURE"):
        monkeypatch.setenv(name, "true")


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """A table `emb` whose segments are too large to be verified in passing."""
    folder = tmp_path_factory.mktemp("large")
    run("synth", folder, "--rows", "300000", "--partitions", "3")
    return folder


@pytest.fixture
def copied(tmp_path):
    return shutil.copytree(FIXTURES / "deeprec-hash-table" / "basic", tmp_path / "my run")
