"""Text written for these tests, and the web archives and dumps that hold it."""

import io
import itertools
import random
from xml.sax.saxutils import escape

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

PROSE = {
    "en": [
        "The river rises in the northern hills and flows through three towns.",
        "Farmers have used its water for their fields since the earliest times.",
        "In spring it often floods the meadows on both of its banks.",
    ],
    "de": [
        "Der Fluss entspringt in den nördlichen Hügeln und fließt durch drei Städte.",
        "Die Bauern nutzen sein Wasser schon seit langer Zeit für ihre Felder.",
        "Im Frühling überschwemmt er oft die Wiesen an beiden Ufern.",
    ],
    "zh": [
        "这条河发源于北部的山区，流经三个城镇。",
        "农民很早就开始用河水灌溉田地。",
        "每到春天，河水常常淹没两岸的草地。",
    ],
    "ja": [
        "この川は北の山から流れ出て、三つの町を通ります。",
        "農家は昔からその水を畑に使ってきました。",
        "春になると両岸の草地がよく水につかります。",
    ],
    "hi": [
        "यह नदी उत्तर की पहाड़ियों से निकलती है और तीन शहरों से होकर बहती है।",
        "किसान बहुत पुराने समय से अपने खेतों में इसका पानी देते आए हैं।",
        "वसंत में इसके दोनों किनारों पर अक्सर बाढ़ आ जाती है।",
    ],
    "ar": [
        "ينبع النهر من التلال الشمالية ويمر عبر ثلاث مدن.",
        "هل استخدم المزارعون مياهه في حقولهم منذ زمن بعيد؟",
        "وفي الربيع كثيرا ما يغمر المروج على ضفتيه.",
    ],
    "th": [
        "แม่น้ำสายนี้มีต้นกำเนิดจากเนินเขาทางเหนือและไหลผ่านสามเมือง",
        "ชาวนาใช้น้ำจากแม่น้ำในการทำนามาตั้งแต่สมัยโบราณ",
        "ในฤดูฝนน้ำมักจะท่วมทุ่งหญ้าทั้งสองฝั่งของแม่น้ำ",
    ],
    "km": [
        "ទន្លេនេះមានប្រភពនៅភ្នំភាគខាងជើង ហើយហូរកាត់ទីក្រុងបី។",
        "កសិករបានប្រើទឹករបស់វាសម្រាប់ស្រែតាំងពីយូរមកហើយ។",
        "នៅរដូវវស្សា ទឹកតែងតែលិចវាលស្មៅទាំងសងខាង។",
    ],
}
ENGLISH = PROSE["en"]


def many_sentences(count, seed=0):
    """Samples distinct English sentences that pass every cleaning rule."""
    parts = itertools.product(
        ("The old farmer", "A young teacher", "Our neighbour", "The tired driver", "Her brother"),
        ("walked to", "wrote about", "looked at", "thought of", "came back from", "painted"),
        ("the river", "the market", "a small village", "the new school", "their garden"),
        ("in the morning", "after the storm", "with his friends", "last summer", "once again"),
    )
    return random.Random(seed).sample([" ".join(words) + "." for words in parts], count)


def html(sentences, links=("Home", "About us")):
    """Makes a page with a menu of links, and a paragraph for each sentence."""
    menu = "".join(f"<li><a href='/'>{link}</a>" for link in links)
    text = "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)
    return f"<!DOCTYPE html><title>T</title><nav><ul>{menu}</ul></nav><div>{text}</div>"


def warc_record(
    body, compress=False, site="example.org", kind="text/html", status="200 OK", path=""
):
    """Makes the bytes of one WARC response record, whose Content-Type is `kind`."""
    file = io.BytesIO()
    writer = WARCWriter(file, gzip=compress)
    headers = StatusAndHeaders(status, [("Content-Type", kind)], "HTTP/1.1")
    content = io.BytesIO(body.encode() if isinstance(body, str) else body)
    # Left alone, the writer takes a random id and the time, and no two runs test the same bytes.
    fixed = {"WARC-Record-ID": "<urn:test>", "WARC-Date": "2020-01-01T00:00:00Z"}
    record = writer.create_warc_record(
        f"https://{site}/{path}", "response", content, warc_headers_dict=fixed, http_headers=headers
    )
    writer.write_record(record)
    return file.getvalue()


def wiki_page(markup, namespace=0, extra=""):
    """Makes one <page> element of a Wikipedia dump."""
    text = f"<revision><text>{escape(markup)}</text></revision>"
    return f"<page><title>T</title><ns>{namespace}</ns>{extra}{text}</page>\n"


def dump(*pages):
    """Makes a Wikipedia dump, in which the namespace of files is called Datei."""
    site = '<siteinfo><namespace key="6" case="first-letter">Datei</namespace></siteinfo>'
    return f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/">{site}{"".join(pages)}</mediawiki>'
