"""A secret answer is in no byte of the exported site."""

import gzip
import struct

from ravine.lab.site.export import export
from tests.lab.homework.courses import DESCENT, course, lesson


def test_only_the_answers_that_are_no_secret_are_in_the_site(tmp_path):
    def exercises(number, name, secret):
        rule = DESCENT.replace("mine", name).replace("lr *", "lr / 3 *")
        yield f'ask = "A {secret}"\nnumber = {number}\nsecret = {secret}'
        yield f'ask = "B {secret}"\nsame_as = """{rule}"""\nsecret = {secret}'

    hidden, shown = (0.7312958, "hidden_rule"), (0.4198372, "shown_rule")
    text = lesson(*exercises(*hidden, "true"), *exercises(*shown, "false"))
    export(course(f'lessons = ["bowl"]\n{text}'), tmp_path / "site")

    files = [path for path in (tmp_path / "site").rglob("*") if path.is_file()]
    # The archives within these files are stored, and not compressed again.
    unpacked = [
        gzip.decompress(f.read_bytes()) if f.suffix == ".bin" else f.read_bytes() for f in files
    ]

    def is_found(data):
        return any(data in content for content in unpacked)

    def traces(number, name):
        floats = [struct.pack(order, number) for order in ("<d", ">d")]
        return [any(map(is_found, [*floats, str(number).encode()])), is_found(name.encode())]

    assert traces(*shown) == [True, True]
    assert traces(*hidden) == [False, False]
