import json
import re
from urllib.parse import unquote

from hrgr_benco.report.prediction_page import write_prediction_page


def test_names_stay_text_and_links_reach_their_files(tmp_path):
    name = "</script><b>&=x #1?%20.jpg"
    record = {
        "name": name,
        "image": str(tmp_path / "a.jpg"),
        "width": 4,
        "height": 3,
        "score": 0.5,
        "tampered_fraction": 0.0,
        "regions": [],
        "graphs": [],
        **dict.fromkeys(("map", "overlay", "preview"), "javascript:<b>&=x #1?%20.png"),
    }
    write_prediction_page(tmp_path, [record, {"name": "\udcff.jpg", "image": "/b", "error": "<i>cut short"}])
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    good, failed = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    assert "<b>" not in page and "<i>" not in page and "1 failed" in page
    assert (good["name"], failed["error"]) == (name, "<i>cut short")
    assert unquote(good["map"]) == record["map"] and not re.search("[:#?]", good["map"])
