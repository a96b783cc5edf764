"""Judges sentence pairs for `filter`: by rules, and then by a small classifier.

`features` turns a batch of pairs into a table, from `text_rows`, which applies `rules` and
`text_features`, and from `token_evidence`.
`scorer` adds what only the whole corpus can tell, from `corpus_statistics`, and applies `model`.
"""
