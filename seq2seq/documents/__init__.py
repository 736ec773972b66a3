"""Files that are translated in place. In a PO or XLIFF catalogue, only the untranslated entries change."""
