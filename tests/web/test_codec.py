import base64
import json

import pytest
from google.protobuf.json_format import MessageToDict

from smythe_temporal.worker.history import HistoryReader
from tests.support.graphs import gate
from tests.web.site import TEMPORAL_UI


@pytest.fixture
def home(home, monkeypatch):
    monkeypatch.setenv("SMYTHE_ENCRYPTION_KEY", base64.b64encode(b"k" * 32).decode())
    return home


async def test_the_codec_decrypts_only_the_callers_runs(site, connection):
    id = await site.submit(gate("g", label="the secret"))
    [first, *_] = await HistoryReader(connection.client, id).events()
    body = MessageToDict(first.workflow_execution_started_event_attributes.input)

    async def decoded(headers):
        answer = await site.http.post("/codec/decode", json=body, headers=headers)
        return base64.b64decode(answer.json()["payloads"][0]["data"])

    assert b"the secret" in await decoded({"X-Namespace": "default"})
    assert b"the secret" not in await decoded(await site.bearer(tenant=site.tenant + "x"))
    ui = {**await site.session(), "Sec-Fetch-Site": "same-site", "Origin": TEMPORAL_UI}
    assert b"the secret" in await decoded(ui)
    plain = {"payloads": [{"data": base64.b64encode(b"plain").decode()}]}
    sealed = await site.http.post("/codec/encode", json=plain, headers=ui)
    assert sealed.headers["access-control-allow-origin"] == TEMPORAL_UI
    assert plain["payloads"][0]["data"] not in json.dumps(sealed.json()["payloads"])
    elsewhere = await site.http.post(f"/runs/{id}/cancel", headers=ui)
    assert elsewhere.status_code == 403 and "access-control-allow-origin" not in elsewhere.headers
