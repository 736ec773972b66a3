"""Catalogues whose untranslated entries are filled in, with every other byte left as it is."""
