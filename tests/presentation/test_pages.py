import csv
import shutil

import pytest
import torch
from playwright.sync_api import sync_playwright

import pcinterp
from pcinterp.cli import main
from pcinterp.presentation.tables import report_tables
from tests.support import FEW_POSES, Pooled, cloud, small_network

NAMES = ["</script><script>window.ran=1</script>", "=1+1", "../x", "a_b&c $\\x$"]
CLOUDS = torch.stack([cloud(seed=seed) for seed in range(4)])


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root = tmp_path_factory.mktemp("results")
    for seed, name in enumerate(("=first", "a_b&c $\\x$ <i>")):
        pcinterp.analyze(
            small_network(seed=seed),
            CLOUDS,
            [0, 1, 2, 0],
            names=NAMES,
            classes=NAMES[:3],
            num_regions=7,
            poses=FEW_POSES,
            out=root / name,
        )
    main(["compare", *map(str, sorted(root.iterdir())), "--out", str(root / "comparison")])
    return root


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])
        page, problems = browser.new_page(offline=True), []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
        yield page
        browser.close()
    assert not problems


def test_the_report_draws_and_answers_clicks(results, page):
    page.goto((results / "=first/report.html").as_uri())
    page.wait_for_function("document.body.dataset.drawn")
    assert page.locator("#cloud option").all_text_contents() == NAMES and page.evaluate("window.ran") is None
    page.select_option("#cloud", index=2)
    page.select_option("#colouring", "scale sensitivity")
    page.wait_for_function("document.body.dataset.drawn === '../x' && main.data[0].marker.cmin === 0")
    result = pcinterp.Report.load(results / "=first").clouds[2]
    assert page.evaluate("main.data[0].marker.color") == pytest.approx(
        result.measures["scale"]["sensitivity"][0][result.regions], rel=1e-3
    )

    camera = "JSON.stringify(main._fullLayout.scene._scene.getCamera().eye)"
    before = page.evaluate(camera)
    for _ in range(20):  # a busy machine may draw no frame during a drag
        page.locator("#main").hover()
        page.mouse.down()
        for x in range(600, 400, -50):
            page.mouse.move(x, 450)
            page.wait_for_timeout(50)
        page.mouse.up()
        if page.evaluate(camera) != before:
            break
    assert page.evaluate(camera) != before
    for view in ("rotated", "raised"):
        page.locator(f"#{view}").scroll_into_view_if_needed()
        page.wait_for_selector(f"#{view} canvas")
    assert "predicted" in page.text_content("#rotated-caption")
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 3


def test_the_comparison_links_to_its_reports(results, page):
    page.goto((results / "comparison/comparison.html").as_uri())
    assert page.locator("i").count() == 0 and page.locator("img").count() == 4
    page.get_by_role("link").last.click()
    page.wait_for_function("document.body.dataset.drawn")


def test_names_stay_text_in_exports(results):
    with (results / "=first/clouds.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == [NAMES[0], "'=1+1", *NAMES[2:]]
    folder = results / "comparison"
    assert r"a\_b\&c \$\textbackslash{}x\$ \textless{}i" in (folder / "tables.tex").read_text()
    assert r"a\_b\&c" in (folder / "tables.md").read_text() and "'=first" in (folder / "tables.csv").read_text()
    assert (folder / "sensitivity.png").read_bytes()[1:4] == b"PNG" and (folder / "interactions.pdf").read_bytes()[
        :4
    ] == b"%PDF"
    assert len(list(results.iterdir())) == 3


def test_differences_are_paired_on_shared_clouds(tmp_path):
    settings = {"num_regions": 4, "transforms": ["scale"], "interactions": False}
    networks = small_network(seed=0), small_network(seed=1)
    pcinterp.analyze(networks[0], CLOUDS[:3], [0] * 3, out=tmp_path / "a", **settings)
    pcinterp.analyze(networks[1], CLOUDS[1:], [0] * 3, out=tmp_path / "b", **settings)
    main(["compare", str(tmp_path / "a"), str(tmp_path / "b"), "--out", str(tmp_path)])
    means = [
        pcinterp.analyze(n, CLOUDS[1:3], [0] * 2, **settings).summary()["sensitivity"]["scale"]["mean"]
        for n in networks
    ]
    with (tmp_path / "differences.csv").open() as file:
        row = next(csv.DictReader(file))
    assert row["clouds"] == "2" and float(row["difference"]) == pytest.approx(means[1] - means[0])

    pcinterp.analyze(networks[1], CLOUDS[:1], [0], poses=FEW_POSES, out=tmp_path / "c", **settings)
    with pytest.raises(SystemExit, match=r"cannot be ranked.*scale_steps=30, not 4"):
        main(["compare", str(tmp_path / "a"), str(tmp_path / "c"), "--out", str(tmp_path)])


@pytest.mark.parametrize(
    ("poses", "dataset", "shown"),
    [(None, "modelnet10", True), (FEW_POSES, "modelnet10", False), (None, None, False)],
)
def test_the_papers_row_appears_only_for_its_own_experiment(poses, dataset, shown):
    report = pcinterp.analyze(
        Pooled(), CLOUDS[:1], [0], "monitor", poses=poses, transforms=["scale"], interactions=False, budget=200
    )
    report.description["network"]["arch"], report.description["data"]["dataset"] = "pointnet2", dataset
    table = report_tables(report)[0]
    assert (table.header[-1] == "paper (pointnet2)" and table.rows[0][-1] == "0.054") == shown
