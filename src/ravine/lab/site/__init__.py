"""The lab as plain files for any web host, with its Python run by Pyodide. See docs/site.md."""
