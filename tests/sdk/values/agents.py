"""An agent whose input has types that JSON lacks, for a real worker to run."""

import os
from collections import deque
from pathlib import Path

from pydantic import BaseModel, HttpUrl, SecretStr

import counterfoil as cf

SUFFIX = os.environ["TEST_SUFFIX"]


class Upload(BaseModel):
    path: Path
    url: HttpUrl
    token: SecretStr
    _tenant: str = "north"


@cf.tool(name=f"upload{SUFFIX}", approval=cf.Approval())
def upload(what: Upload, tries: deque[int]) -> dict:
    return {"to": what.url, "token": what.token, "length": len(what.token.get_secret_value())}


@cf.agent(name=f"uploading{SUFFIX}")
def uploading(what: Upload) -> dict:
    return upload(what, deque([1], maxlen=3))
