"""The only package that imports `js` or `pyodide.ffi`."""
