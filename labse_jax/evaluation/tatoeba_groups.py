"""The groups of Tatoeba languages that the paper reports."""

from typing import NamedTuple


class LanguageGroup(NamedTuple):
    """Some of Tatoeba's language codes, and the paper's mean accuracy into English over them."""

    languages: frozenset[str]
    paper: float | None


def _codes(listing: str) -> frozenset[str]:
    """Splits a list of codes at white space."""
    return frozenset(listing.split())


ALL = _codes("""
    afr amh ang ara arq arz ast awa aze bel ben ber bos bre bul cat cbk ceb ces cha cmn cor csb
    cym dan deu dsb dtp ell epo est eus fao fin fra fry gla gle glg gsw heb hin hrv hsb hun hye
    ido ile ina ind isl ita jav jpn kab kat kaz khm kor kur kzj lat lfn lit lvs mal mar max mhr
    mkd mon nds nld nno nob nov oci orv pam pes pms pol por ron rus slk slv spa sqi srp swe swg
    swh tam tat tel tgl tha tuk tur tzl uig ukr urd uzb vie war wuu xho yid yue zsm
""")
_FOURTEEN = _codes("ara cmn deu fra ita jpn kor nld pol por rus spa tha tur")
_THIRTY_SIX = _codes("""
    afr ara ben bul cmn deu ell est eus fin fra heb hin hun ind ita jav jpn kat kaz kor mal mar
    nld pes por rus spa swh tam tel tgl tha tur urd vie
""")
# The languages that LASER, and those that the released LaBSE, was not trained on.
_OUTSIDE_LASER = _codes("""
    ang arq arz ast awa ceb cha csb cym dsb fao fry gla gsw hsb jav max mon nno nov orv pam pms
    swg tuk tzl war xho yid
""")
_OUTSIDE_LABSE = _codes("""
    ang arq arz ast awa ber bre cbk cha cor csb dsb dtp fao gsw hsb ido ile ina kab kzj lfn max
    mhr nds nno nov oci orv pam pms swg tzl war wuu yue
""")

GROUPS = {
    "14": LanguageGroup(_FOURTEEN, 95.3),
    "36": LanguageGroup(_THIRTY_SIX, 95.0),
    "82": LanguageGroup(ALL - _OUTSIDE_LASER, 87.3),
    "112": LanguageGroup(ALL, 83.7),
    "zero-shot": LanguageGroup(_OUTSIDE_LABSE, None),
}
NOTES = {
    "82": "The paper's list of 82 languages is not published; the closest reconstruction has 83.",
    "zero-shot": "Zero-shot: not among the released LaBSE's 109 languages. The paper has about 60.",
}
