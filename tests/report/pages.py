"""Reading a report back."""

import html
import re

import pandas as pd

SCRIPT, FORMULA = "<script>alert(1)</script>", "=cmd()"


def words(page):
    """The text of a page, without its tags."""
    body = page.read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def code(page):
    return html.unescape(re.findall(r"<pre>(.*?)</pre>", page.read_text(encoding="utf-8"), re.DOTALL)[-1])


def awkward_report(folder):
    """A report in which blocks, features, samples, classes and titles have names that programs like to run."""
    import moss_ooc as mo
    from moss_ooc.report import write_report
    from tests.explore.examples import grouped

    data, labels = grouped(classes=(SCRIPT, FORMULA, "乳腺 é $x_$\x01"), blocks=(SCRIPT, FORMULA), p=6)
    features = [SCRIPT, FORMULA, '"><img src=picture.png>', "@SUM(1)", "TNF-\N{GREEK SMALL LETTER ALPHA}", "+1+1"]
    ids = [SCRIPT, FORMULA, *labels.index[2:]]
    data = {name: pd.DataFrame(block.values, ids, features).assign(**{"-A1": 1.0}) for name, block in data.items()}
    cv = mo.cross_validate(mo.pca, data, 3, n_components=2, select_features=[4, 6, 8, 10, 11])
    labels = pd.DataFrame({FORMULA: labels.values, SCRIPT: labels.values}, ids)
    clusters = mo.explore.cluster(cv.fit)
    return write_report(folder, cv=cv, data=data, labels=labels, clusters=clusters, title=SCRIPT, command=SCRIPT)
