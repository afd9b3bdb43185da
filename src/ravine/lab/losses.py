"""From the name in a scenario to its loss. Holds what a link cannot: files and Python functions."""

import hashlib
from functools import lru_cache
from threading import Lock

from ravine.lab import networks
from ravine.lab.given import Given
from ravine.lab.scenario import Draft, TableChoice, TableFile
from ravine.objectives import BUILT_IN, Formula, Objective, resolve
from ravine.objectives.network import Network
from ravine.objectives.table import Sheet, TableLoss, Upload, read, synthetic_houses, table

HOUSES = "houses"
MAX_FILE_BYTES = 20_000_000
FILES_KEPT = 20


class MissingFile(ValueError):
    def __init__(self, file: TableFile) -> None:
        super().__init__(
            "A link holds no data, and the lab forgets files when it stops. Drop "
            f"{file.name or 'the file'} on this page again, and it will carry on."
        )
        self.digest = file.file


class Losses:
    def __init__(self) -> None:
        self.given = Given()
        self._files: dict[str, Upload] = {}
        self._lock = Lock()
        self.table = lru_cache(maxsize=4)(self._table)

    def of(self, scenario: Draft) -> Objective:
        if scenario.table:
            return self.table(scenario.table)
        if scenario.network:
            return networks.built(scenario.network, scenario.seed)
        loss = self.given.meaning("loss", scenario.objective or "")
        dimension = len(scenario.start or ()) if isinstance(loss, str) else 0
        return resolve(loss, scenario.parameters, dimension or None)

    def naming(self, objective: Objective) -> dict[str, object]:
        """The fields of a scenario that stand for this objective."""
        if isinstance(objective, Network):
            return networks.naming(objective)
        if isinstance(objective, Formula):
            text = objective.name if objective.name in BUILT_IN else objective.text
            return {"objective": text, "parameters": dict(objective.parameters)}
        return {"objective": self.given.name(objective)}

    def add_file(self, upload: Upload) -> str:
        if len(upload.data) > MAX_FILE_BYTES:
            raise ValueError(
                f"The lab takes files of up to {MAX_FILE_BYTES / 1e6:g} MB. Use `ravine fit`."
            )
        digest = hashlib.sha256(upload.data).hexdigest()[:16]
        with self._lock:
            self._files.pop(digest, None)
            self._files[digest] = upload
            if len(self._files) > FILES_KEPT:
                del self._files[next(iter(self._files))]
                self.table.cache_clear()
        return digest

    def columns(self, file: TableFile) -> dict[str, object]:
        """What there is to choose from in a file."""
        sheet = read(self._source(file), sheet=file.sheet)
        return {
            "name": sheet.name,
            "columns": list(sheet.columns),
            "sheets": sheet.sheets,
        }

    def _source(self, file: TableFile) -> Sheet | Upload:
        if file.file == HOUSES:
            return synthetic_houses()
        if upload := self._files.get(file.file):
            return Upload(file.name or upload.name, upload.data)
        raise MissingFile(file)

    def _table(self, choice: TableChoice) -> TableLoss:
        return table(self._source(choice), choice.target, standardize="common", **choice.reading)
