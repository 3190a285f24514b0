"""Both pages, in a real browser."""

import shutil
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import pcinterp
from pcinterp.presentation.report_page import report_page
from tests.presentation.conftest import NAMES
from tests.presentation.made import made
from tests.support import ROOT


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(offline=True), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
    yield page
    page.close()
    assert not problems


def visit(page, path, state=""):
    page.goto(path.as_uri() + state)
    page.wait_for_function("document.body.dataset.drawn")


def scene(page, side, part):
    return np.array(page.evaluate(f"element('{side}-view').scene.{part}"))


def pictures(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.evaluate("['left', 'right'].map((side) => element(`${side}-view`).toDataURL())")


def upright(cloud, xyz):
    """These clouds are y up."""
    centre = cloud.points.mean(0)
    return (xyz - centre)[:, [2, 0, 1]] / np.linalg.norm(cloud.points - centre, axis=1).max()


def test_the_view_steps_through_the_results_own_poses(reports, saved, page):
    visit(page, saved / "=first/report.html")
    assert page.locator("#cloud option").all_text_contents() == NAMES and page.evaluate("window.ran") is None
    assert page.locator(".warnings").is_visible() and "4 clouds" in page.title()
    cloud = reports[0].clouds[2]
    page.select_option("#cloud", index=2)
    page.select_option("#transform", "rotation")
    found = cloud.transforms["rotation"]
    worst = found.most_damaging(cloud.label)
    assert scene(page, "right", "values") == pytest.approx(found.shapley[worst], abs=abs(found.shapley).max() / 100)
    assert scene(page, "right", "points") == pytest.approx(upright(cloud, cloud.shown["rotation"][0]), abs=1e-3)
    assert f"Predicts “{NAMES[found.predicted[worst]]}”" in page.locator(".outcome").last.text_content()

    page.select_option("#transform", "scale")
    page.click("#original")
    page.click("#next")
    assert page.locator(".pose").all_text_contents() == ["Original", "scale: factor 0.5×"]
    assert scene(page, "right", "points") == pytest.approx(upright(cloud, cloud.points) / 2, abs=1e-3)
    page.click("#play")
    page.wait_for_function("currentStep() !== 1")
    page.select_option("#colour", "sensitivity")
    assert scene(page, "left", "values") == pytest.approx(cloud.measures["scale"]["sensitivity"][0], abs=1e-3)


def test_a_deformation_is_drawn_against_the_original(reports, saved, page):
    visit(page, saved / "=first/report.html", "#cloud=1&transform=2&pose=2&magnify=0")
    cloud = reports[0].clouds[1]
    ghost, moved = scene(page, "right", "ghost"), scene(page, "right", "points")
    assert ghost == pytest.approx(upright(cloud, cloud.points), abs=1e-3)
    assert moved == pytest.approx(upright(cloud, cloud.shown["linearity"][0]), abs=2e-3)
    page.check("#magnify")
    assert np.linalg.norm(scene(page, "right", "points") - ghost, axis=1).mean() > 0.045
    assert "moves drawn" in page.locator(".pose").last.text_content()


def test_turning_zooming_scrolling_and_going_back(saved, page):
    visit(page, saved / "=first/report.html")
    first = pictures(page)
    page.hover("#left-view")
    page.mouse.down()
    page.mouse.move(100, 300)
    page.mouse.up()
    turned = pictures(page)
    assert turned[0] != first[0] and turned[1] != first[1]
    page.click("#zoom-in")
    assert pictures(page)[0] != turned[0]
    page.click("#reset")
    assert pictures(page) == first

    page.hover("#left-view")
    top = page.evaluate("scrollY")
    page.mouse.wheel(0, 200)
    page.wait_for_function(f"scrollY > {top}")
    assert pictures(page) == first

    page.select_option("#cloud", index=3)
    page.wait_for_function("location.hash.includes('cloud=3')")
    page.goto("about:blank")
    page.go_back()
    assert page.evaluate("[document.body.dataset.drawn, element('cloud').value]") == [NAMES[3]] * 2
    page.get_by_text("By cloud", exact=True).click()
    page.get_by_role("link", name=NAMES[1]).click()
    page.wait_for_function(f"document.body.dataset.drawn === '{NAMES[1]}'")
    page.go_back()
    page.wait_for_function("element('cloud').selectedIndex === 3")


def test_the_comparison_shows_both_networks_and_links_to_every_file(reports, saved, page):
    visit(page, saved / "comparison/comparison.html", "#cloud=0&pose=0")
    for side, report in zip(("left", "right"), reports, strict=True):
        assert scene(page, side, "values") == pytest.approx(report.clouds[0].original.shapley[0], rel=1e-3, abs=0.05)
    assert page.locator("i").all_text_contents() == ["poses", "robust", "sensitive"]
    links = {unquote(link) for link in page.evaluate("[...document.links].map((link) => link.getAttribute('href'))")}
    files = {path.name for path in (saved / "comparison").iterdir()} - {"comparison.html"}
    assert links == files | {"../=first/report.html", "../a_b&c $\\x$ <i>/report.html"}
    page.locator("#reports a").last.click()
    page.wait_for_function("location.pathname.endsWith('report.html') && document.body.dataset.drawn")


def test_regions_that_are_numbered_otherwise_get_their_own_colours(tmp_path, page, without_images):
    first, second = made({"t": [0.1]}), made({"t": [0.1]})
    second.clouds[0].regions[:] = (first.clouds[0].regions + 1) % 4
    second.clouds[0].original.shapley[:] = [4, 1, 2, 3]
    visit(page, pcinterp.compare([first, second]).save(tmp_path), "#pose=0")
    assert scene(page, "right", "values") == pytest.approx([1, 2, 3, 4], abs=1e-3)


def test_crowded_pages_on_a_dark_phone_and_in_print(tmp_path, page, without_images):
    """Forty clouds, twelve transforms and five networks, all with long names."""
    random, results = np.random.RandomState(0), {}
    for network in range(5):
        report = made({f"a_transform_with_a_long_name_{k}": random.uniform(0, 0.4, 40) for k in range(12)})
        report.clouds[:] = [replace(cloud, name=f"scans/{'x' * 90}/{cloud.name}") for cloud in report.clouds]
        results[f"pointnet_lr=0.001_batch=32_augmentation=all_epochs=250_seed={network}"] = report
    (tmp_path / "report.html").write_text(report_page(report), encoding="utf-8")
    page.set_viewport_size({"width": 390, "height": 800})
    for path in (tmp_path / "report.html", pcinterp.compare(results).save(tmp_path)):
        page.emulate_media(media="screen", color_scheme="dark")
        visit(page, path)
        page.evaluate("dispatchEvent(new Event('beforeprint'))")  # unfolds everything
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        labels = page.evaluate(
            """[...document.querySelectorAll('svg text')].map((text) => {
              const [box, frame] = [text, text.closest('svg')].map((part) => part.getBoundingClientRect());
              const scale = frame.width / text.closest('svg').viewBox.baseVal.width;
              return [parseFloat(getComputedStyle(text).fontSize) * scale,
                      Math.max(frame.left - box.left, box.right - frame.right)];
            })"""
        )
        sizes, overhangs = np.array(labels).T
        assert sizes.min() >= 11 and overhangs.max() < 2
        ink = "getComputedStyle(document.querySelector('svg text')).fill"
        assert page.evaluate(ink) == "rgb(230, 233, 237)"
        page.emulate_media(media="print")
        assert page.evaluate(ink) == "rgb(27, 31, 36)" and page.locator("#right-view").is_visible()


def test_a_released_result_and_one_with_no_transform_are_shown(tmp_path, page):
    pcinterp.Report.load(ROOT / "tests/formats/1").save(tmp_path / "old")
    visit(page, tmp_path / "old/report.html", "#transform=1")
    assert page.locator(".pose").last.text_content().startswith("linearity: round")
    pcinterp.explain(lambda x: x.amax(1), np.eye(3), regions=3).report.save(tmp_path / "plain")
    visit(page, tmp_path / "plain/report.html")
    assert not page.locator("#right-view").is_visible() and "right" not in page.locator(".outcome").first.text_content()
