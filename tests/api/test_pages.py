"""The report and Swagger UI, in a real browser."""

import base64
import shutil
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import PROJECT

RANDOM = np.random.default_rng(0)
BLOBS = np.repeat([[0, 0], [9, 0], [0, 9]], [50, 40, 30], axis=0) + RANDOM.normal(size=(120, 2))
USUAL = {"The clusters", "Silhouettes", "Profiles", "Sizes"}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that may ask only the server under test for anything, and may raise no error."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.route(
            lambda url: "//127.0.0.1:" not in url, lambda route: (faults.append(route.request), route.abort())
        )
        yield page
    assert faults == []


def open_report(page, api, **spec):
    """Each picture's title, with the texts that are drawn in it."""
    job = api.job(**spec)
    assert job["status"] == "succeeded", job["error"]
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    assert page.goto(f"{api.base_url}/v1/jobs/{job['id']}/report").status == 200
    assert len(requests) == 1
    images = page.evaluate("[...document.images].map(image => [image.alt, image.src, image.naturalWidth])")
    assert all(width > 0 for *_, width in images)
    return {title: texts_in(source) for title, source, _ in images}


def texts_in(source):
    drawing = ElementTree.fromstring(base64.b64decode(source.partition(",")[2]))
    return [text.text for text in drawing.iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize(
    ("algorithm", "own"),
    [
        ({"name": "kmeans"}, "Choosing k"),
        (
            {"name": "auto", "candidates": [{"name": "kmeans", "k": 3}, {"name": "gmm", "k": 2}]},
            "Choosing the algorithm",
        ),
        ({"name": "agglomerative", "k": 3}, "Dendrogram"),
        ({"name": "dbscan"}, "k-distance"),
        ({"name": "optics", "eps": 1.5}, "Reachability"),
        ({"name": "density_peaks", "k": 3}, "Decision graph"),
        ({"name": "spectral", "k": 3}, "Eigenvalues"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_algorithm_has_its_picture(page, api, algorithm, own):
    rows = [{"x": None, "y": None}, *({"x": x, "y": y} for x, y in BLOBS.tolist())]  # one row is left out
    pictures = open_report(page, api, data=rows, algorithm=algorithm, preprocess={"scale": "none"})
    assert set(pictures) == USUAL | {own}
    assert {"x", "y"} <= set(pictures["The clusters"])


def test_the_report_shows_the_jobs_figures(page, api):
    wide = np.column_stack([BLOBS, np.zeros(120)])
    pictures = open_report(page, api, data=wide, algorithm={"name": "kmeans", "k": 3})
    expect(page.locator("h1")).to_have_text("3 clusters in 120 rows")
    assert pictures["Sizes"][-3:] == ["50", "40", "30"]
    variances = np.linalg.eigvalsh(np.cov(BLOBS.T))
    assert f"Principal component 1 ({variances[1] / variances.sum():.0%})" in pictures["The clusters"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"data": [1] * 1500, "algorithm": {"name": "agglomerative", "linkage": "single"}}, "Dendrogram"),
        (
            {"data": [0, 10, 20], "algorithm": {"name": "optics", "min_samples": 2, "max_eps": 1}},
            "Reachability",
        ),
        ({"data": [[1, 2, 3]], "algorithm": {"name": "kmeans", "k": 1}}, "The clusters"),
        ({"data": BLOBS, "algorithm": {"name": "kmeans", "k": 120}, "metrics": []}, "Sizes"),
        (
            {"data": 1 - np.eye(3), "distance": "precomputed", "algorithm": {"name": "kmedoids", "k": 2}},
            "Sizes",
        ),
    ],
    ids=["identical rows", "all noise", "one row", "a cluster for each row", "precomputed"],
)
def test_odd_jobs_have_a_report(page, api, spec, expected):
    assert expected in open_report(page, api, **spec)


def test_users_text_stays_text(page, api):
    markup, dollars = "<img src=x onerror=alert(1)>", "$\\frac{$ 价格\x07"
    rows = [
        {"id": f"</td><script>{row}</script>", markup: x, dollars: y}
        for row, (x, y) in enumerate(BLOBS.tolist())
    ]
    labels = ["<b>big</b>"] * 50 + ["{{ 7 * 7 }}"] * 70
    pictures = open_report(
        page, api, data=rows, id_column="id", algorithm={"name": "given", "labels": labels}
    )
    assert {markup, "$\\frac{$ 价格 "} <= set(pictures["The clusters"])
    assert page.locator("script, b, img:not(figure > img)").count() == 0
    for text in (markup, "</td><script>", "<b>big</b>", "{{ 7 * 7 }}"):
        expect(page.locator("main")).to_contain_text(text)


def test_reports_drawn_at_once_are_alike(api):
    job = api.job(data=BLOBS, algorithm={"name": "kmeans", "k": 3})
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(api.get, [f"/v1/jobs/{job['id']}/report"] * 3))
    assert {(reply.status_code, reply.text) for reply in replies} == {(200, replies[0].text)}


def try_out(page, path, file=None):
    """Presses Execute on the POST operation, and gives its panel and the server's reply."""
    panel = page.locator(".opblock-post").filter(has=page.locator(f'[data-path="{path}"]'))
    if not panel.locator(".opblock-body").count():
        panel.locator(".opblock-summary-control").click()
        if (button := panel.locator(".try-out__btn").first).inner_text().startswith("Try"):
            button.click()
    if file:
        panel.locator("input[type=file]").set_input_files(file)
    with page.expect_response(lambda reply: reply.request.method == "POST") as caught:
        panel.get_by_role("button", name="Execute").click()
    shown = panel.locator(".live-responses-table tbody .response-col_status")
    expect(shown).to_contain_text(str(caught.value.status))
    return caught.value


def test_swagger_ui_submits_and_uploads_once_authorized(page, start_server):
    key = "a-long-enough-key-for-the-test"
    server = start_server(api_keys=f"ada:{key}")
    page.goto(server.url)
    assert try_out(page, "/v1/jobs").status == 401

    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(key)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()
    job = try_out(page, "/v1/jobs").json()
    headers = {"Authorization": f"Bearer {key}", "Prefer": "wait=60"}
    assert server.api.get(f"/v1/jobs/{job['id']}", headers=headers).json()["result"]["labels"] == [
        0,
        0,
        0,
        1,
        1,
    ]
    assert try_out(page, "/v1/datasets", PROJECT / "examples" / "penguins.csv").json()["n_rows"] == 344
