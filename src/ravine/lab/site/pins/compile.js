// Compiles a folder of Python in place, with the same Python that will run it.
import { loadPyodide } from "pyodide";

const [root, optimize] = Deno.args;
const pyodide = await loadPyodide();
pyodide.mountNodeFS("/source", root);
const compiled = pyodide.runPython(`
import compileall, py_compile
compileall.compile_dir(
    "/source", legacy=True, quiet=1, optimize=${optimize}, stripdir="/source",
    invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
)`);
Deno.exit(compiled ? 0 : 1);
