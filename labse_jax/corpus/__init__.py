"""Monolingual cleaning on strings: rules, sentence splitting, language and quality."""
