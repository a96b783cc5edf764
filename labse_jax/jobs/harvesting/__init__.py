"""`corpus harvest`: from crawled sites to sentence pairs.

`reading` turns the inputs into pages, and `page_store` groups those by site. `pairing` finds the
pages that translate each other, `aligning` their sentences, and `run` filters and writes those.
"""
