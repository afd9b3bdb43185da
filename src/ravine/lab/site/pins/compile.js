// Compiles a folder of Python in place, with the same Python that will run it.
import { loadPyodide } from "pyodide";

const pyodide = await loadPyodide();
pyodide.mountNodeFS("/source", Deno.args[0]);
const compiled = pyodide.runPython(`
import compileall, py_compile
compileall.compile_dir(
    "/source", legacy=True, quiet=1, optimize=2, stripdir="/source",
    invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
)`);
Deno.exit(compiled ? 0 : 1);
