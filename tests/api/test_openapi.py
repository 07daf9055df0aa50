"""The OpenAPI file is current and true, and Swagger UI works from it offline."""

import json
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect as expect_on_page
from playwright.sync_api import sync_playwright

from tests.jobs import POINTS
from tests.servers import PROJECT, WAIT, expect

FILE = PROJECT / "openapi/openapi.json"


@pytest.fixture(scope="module")
def document(api):
    return api.get("/openapi.json").json()


def examples(document, path):
    content = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
    return [example["value"] for example in content["examples"].values()]


def test_the_file_is_current(document):
    assert json.loads(FILE.read_text()) == document, "run `make openapi`"


def test_every_example_runs_as_it_stands(api, document):
    jobs = [
        expect(api.post("/v1/jobs", json=body, headers=WAIT), 201, 202)
        for body in examples(document, "/v1/jobs")
    ]
    assert {api.wait(job["id"])["status"] for job in jobs} == {"succeeded"}
    for route in ("cut", "predict"):
        for body in examples(document, f"/v1/jobs/{{id}}/{route}"):
            reply = expect(api.post(f"/v1/jobs/{jobs[-1]['id']}/{route}", json=body, headers=WAIT), 200, 201)
            assert reply.get("result", reply)["labels"]


def test_the_catalogue_has_every_name_that_a_job_takes(api, document):
    items = {item["name"]: item for item in api.get("/v1/algorithms").json()["items"]}
    algorithm = document["components"]["schemas"]["JobRequest"]["properties"]["algorithm"]
    assert set(items) == set(algorithm["discriminator"]["mapping"])
    assert items["kmeans"]["parameters"]["n_init"]["default"] == 1
    assert "Lloyd" in items["kmeans"]["paper"]


def test_generated_requests_get_no_500_and_no_reply_outside_the_schema(start_server, tmp_path):
    server = start_server()
    job = server.api.job(data=POINTS, algorithm={"name": "agglomerative", "k": 2})
    dataset = server.api.upload(str(POINTS), "application/json")
    real_ids = [("^/v1/jobs/.id./", job["id"]), ("^/v1/datasets/", dataset["id"])]
    (tmp_path / "schemathesis.toml").write_text(
        "".join(
            f'[[operations]]\ninclude-path-regex = "{path}"\nparameters = {{ "path.id" = "{real_id}" }}\n'
            for path, real_id in real_ids
        )
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = (
        f"--checks {checks} --phases examples,fuzzing --max-examples 15 --seed 1 --suppress-health-check all"
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", FILE, "--url", server.url, *options.split()]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr
    assert "traceback" not in server.log


def test_try_it_out_with_a_key_in_a_browser(start_server, tmp_path):
    server = start_server(api_keys="ann:open-sesame")
    (tmp_path / "points.csv").write_text("a,b\n1,2\n3,4\n5,7\n")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(90_000)
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(server.url)
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".auth-container input").fill("open-sesame")
        page.locator(".auth-btn-wrapper .authorize").click()
        page.get_by_role("button", name="Close").last.click()

        def execute(operation, file=None):
            block = page.locator(f"#operations-{operation}")
            block.locator(".opblock-summary-control").click()
            block.get_by_role("button", name="Try it out").click()
            if file:
                block.locator("input[type=file]").set_input_files(file)
            block.get_by_role("button", name="Execute").click()
            return expect_on_page(block.locator(".live-responses-table"))

        execute("Jobs-submit_job").to_contain_text('"n_clusters": 2', timeout=60_000)
        page.screenshot(path=tmp_path / "swagger.png", full_page=True)
        execute("Datasets-upload_dataset", tmp_path / "points.csv").to_contain_text('"n_rows": 3')
    assert all(url.startswith((server.url, "data:", "blob:")) for url in fetched)
