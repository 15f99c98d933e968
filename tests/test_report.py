"""The HTML report, in a real browser."""

import pytest
from helpers import coco, detection, film, picture, write
from test_masks import png
from test_metrics import PEOPLE, WORKED

HOSTILE = "</script></option><img src=x onerror=\"document.title='run'\">{{7*7}}"


def texts(page, *ids):
    return [page.text_content(f"#{name}") for name in ids]


def test_the_slider_the_curve_the_matrix_and_the_pictures(evaluate, show, tmp_path):
    write(tmp_path, {"images/p1.jpg": picture(640, 480), "images/p2.jpg": picture(640, 480)})
    evaluate(coco(*PEOPLE, images=2), WORKED, protocol="voc", report="report.html")
    page = show()
    assert texts(page, "threshold-value", "precision", "recall") == ["0.940", "0.8000", "0.8000"]
    before = [float(page.get_attribute(".marker", axis)) for axis in ("cx", "cy")]
    for threshold, wanted in {
        "0.95": ["0.7500", "0.6000"],
        "0.951": ["1.0000", "0.6000"],
        "0": ["0.3333", "1.0000"],
    }.items():
        page.fill("#threshold", threshold)
        assert texts(page, "precision", "recall") == wanted
    after = [float(page.get_attribute(".marker", axis)) for axis in ("cx", "cy")]
    assert [*before, *after] == pytest.approx([0.8 * 500, 0.2 * 360, 500, 2 / 3 * 360])
    page.press("#threshold", "End")
    assert texts(page, "precision", "recall", "fn") == ["-", "0.0000", "5"]
    assert page.get_attribute("polyline.smoothed", "points").endswith("0.6,0.8 0.8,0.8 0.8,0.5 1,0.5")
    assert page.locator(".matrix tbody td").all_text_contents() == ["4", "1", "1", ""]
    assert "1 missed, 1 false, 4 true" in page.text_content("figcaption")
    assert [page.locator(f"figure {part}").count() for part in ("image", ".true", ".false", ".missed")] == [1, 4, 1, 1]


def test_class_names_stay_text_and_a_phone_needs_no_sideways_scrolling(evaluate, show):
    truth = coco(PEOPLE[0], {"bbox": PEOPLE[1], "category_id": 2}, names=(HOSTILE, "b"))
    truth["images"][0]["file_name"] = HOSTILE
    evaluate(truth, [detection(PEOPLE[0]), detection(PEOPLE[1])], report="report.html")
    page = show()
    page.select_option("#class", label=HOSTILE)
    assert texts(page, "tp", "fp", "fn") == ["1", "1", "0"]
    assert (page.title(), page.locator("img").count()) == ("Evaluation of dt.json", 0)
    assert HOSTILE in page.text_content(".matrix")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_comparison_fits_a_phone(evaluate, show):
    truth = coco(*({"bbox": PEOPLE[0], "image_id": at} for at in range(1, 21)), images=20)
    evaluate(truth, [detection(PEOPLE[0], image_id=at) for at in range(1, 11)], compare="dt.json", report="report.html")
    page = show()
    page.set_viewport_size({"width": 390, "height": 700})
    assert " to +0." in page.locator(".scroll").first.text_content()
    assert page.locator(".scroll").first.evaluate("own => own.scrollWidth <= own.clientWidth")


def test_a_video_under_dac_with_a_comparison(evaluate, flight, show, tmp_path):
    video = film(flight, tmp_path / "videos" / "v.mp4")
    write(tmp_path, {"none.json": []})
    evaluate(video.with_suffix(".txt"), video.with_suffix(".txt"), compare="none.json", report="report.html")
    page = show()
    assert page.locator("figure image").count() == 12
    assert page.text_content(".verdict") == "The first is better in Mean IoU."
    assert "The rest of this page is of v.txt alone." in page.text_content("main")


@pytest.mark.parametrize(
    ("truth", "found", "options"),
    [
        (coco(PEOPLE[0]), [], {}),
        (coco(), WORKED, {}),
        ({"a.png": png([[0, 1]])}, {"a.png": png([[1, 1]])}, {"masks": True}),
    ],
)
def test_reports_with_little_to_show(evaluate, show, truth, found, options):
    evaluate(truth, found, report="report.html", **options)
    assert "Accuracy" in show().text_content("main")
