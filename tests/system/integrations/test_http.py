"""The built-in HTTP hook, operator and sensor."""

from base64 import b64encode
from contextlib import closing

import pytest
import requests

from flowctl.authoring.exceptions import AirflowException, AirflowNotFoundException
from flowctl.operators.http import HttpOperator, HttpSensor
from flowctl.operators.http_hook import HttpError, HttpHook
from tests.system.integrations.servers import HOST, Web


def test_the_connection_gives_the_address_the_login_and_headers(web, connect):
    conn_id = connect(f"http://me:pw@{HOST}:{web.port}/v1?X-Key=k&timeout=30&verify=true")
    seen = HttpHook("post", conn_id).run("/orders", "é€", {"X-Mine": "m"}).json()
    assert (seen["method"], seen["path"], seen["body"]) == ("POST", "/v1/orders", "é€")
    assert seen["headers"]["authorization"] == f"Basic {b64encode(b'me:pw').decode()}"
    assert (seen["headers"]["x-key"], seen["headers"]["x-mine"]) == ("k", "m")
    assert not {"timeout", "verify"} & seen["headers"].keys()
    assert HttpHook("GET", conn_id).run("a", {"q": "x&y"}).json()["query"] == {"q": "x&y"}


def test_neither_an_endpoint_nor_a_redirect_takes_secrets_to_another_server(web, connect):
    conn_id = connect(conn_type="http", host=web.url, login="me", extra={"X-Key": "k"})
    hook = HttpHook("GET", conn_id)
    with closing(Web()) as other:
        for endpoint in (f"@{HOST}:{other.port}/", other.url, f"//{HOST}:{other.port}"):
            hook.run(endpoint)
        assert not other.visits
        away = hook.run("go", {"status": 302, "to": other.url}).json()["headers"]
    assert not {"x-key", "authorization"} & away.keys()
    assert hook.run("go", {"status": 302, "to": "/here"}).json()["headers"]["x-key"] == "k"


def test_tls_is_verified(tls, connect):
    context, certificate = tls
    with closing(Web(context)) as secure:
        with pytest.raises(requests.exceptions.SSLError):
            HttpHook("GET", connect(secure.url)).run()
        trusting = connect(conn_type="http", host=secure.url, extra={"verify": certificate})
        assert HttpHook("GET", trusting).run().ok


def test_a_silent_server_times_out(web, connect):
    task = HttpOperator(task_id="a", http_conn_id=connect(web.url), endpoint="silent", timeout=0.05)
    with pytest.raises(requests.Timeout):
        task.execute({})


def test_an_error_names_the_status_and_leaves_out_the_query(web):
    with pytest.raises(HttpError, match=f"^503:Service Unavailable from {web.url}/a$"):
        HttpHook("GET").run(f"{web.url}/a?status=503&key=private")
    assert HttpHook().run(f"{web.url}?status=503", extra_options={"check_response": False}).text
    with pytest.raises(AirflowNotFoundException):
        HttpHook("GET", "misspelt").run(web.url)


def test_checks_filters_and_pages(web, connect):
    def call(**options):
        task = HttpOperator(task_id="a", http_conn_id=connect(web.url), method="GET", **options)
        return task.execute({"ds": "2024-01-01"})

    def next_page(response):
        page = int(response.json()["query"]["page"])
        return {"data": {"page": page + 1}} if page < 2 else None

    pages = call(
        data={"page": 1, "size": 5},
        pagination_function=next_page,
        response_filter=lambda responses, ds: [ds, *(each.json()["query"] for each in responses)],
    )
    assert pages == ["2024-01-01", {"page": "1", "size": "5"}, {"page": "2", "size": "5"}]
    with pytest.raises(AirflowException, match="response_check"):
        call(response_check=lambda response: False)


def test_the_sensor_waits_out_only_the_allowed_statuses(web, connect):
    def poke(status, **options):
        endpoint = f"a?status={status}"
        conn_id = connect(web.url)
        return HttpSensor(task_id="a", http_conn_id=conn_id, endpoint=endpoint, **options).poke({})

    assert poke(200) and not poke(404) and not poke(503, response_error_codes_allowlist=[503])
    assert not poke(200, response_check=lambda response: False)
    with pytest.raises(HttpError):
        poke(500)
