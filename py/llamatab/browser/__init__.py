"""The platform under Pyodide: the only package that imports `js` or `pyodide`."""
