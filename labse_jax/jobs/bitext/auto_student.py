"""`--screen auto`: makes a static student from the input, and keeps it in the work directory."""

import itertools
import logging
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from labse_jax import storage
from labse_jax.formats.array_files import write_arrays
from labse_jax.inference.closed_form_student import ClosedFormStudent, studied_layer
from labse_jax.inference.text_embedder import TextEmbedder, counted
from labse_jax.inference.token_features import encode_and_sum_states
from labse_jax.jobs.bitext.embedding import Embed
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.text_tasks import TextTask
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.writer import save_model
from labse_jax.tasks.outputs import has_size, is_whole_file
from labse_jax.tasks.stages import Advance, Stage, key_of, names_of

# The sentences of each language whose tokens are counted, and those of them that the teacher
# encodes. Set by judgement.
COUNTED_TEXTS, STUDIED_TEXTS = 20_000, 1000

log = logging.getLogger(__name__)


class Study(Embed):
    """Embeds some sentences of one language, and also sums the teacher's hidden states by token."""

    TEXT, OUTPUT = "text/{}.json", "studied/{}.raw"

    @staticmethod
    def serialise(items: Sequence[str]) -> str:
        """Returns the sentences as one JSON array."""
        return TextTask.serialise(items)

    @property
    def state_file(self) -> str:
        """The path of the summed states."""
        return f"{self.output.removesuffix('.raw')}.safetensors"

    def run(self, advance: Advance) -> None:
        """Writes the states, and then the vectors as `Embed` does."""
        teacher, texts = self.encoder.embedder(), self.items()
        layer, faults = studied_layer(teacher.model), teacher.tokenised(texts)[1]
        vectors, states = encode_and_sum_states(texts, teacher, layer, advance)
        teacher.warn(*counted(faults))
        vectors[faults["unreadable"]] = 0
        write_arrays(self.state_file, states)
        storage.write_bytes(self.output, vectors.astype("<f4").tobytes())

    def is_whole(self) -> bool:
        """Checks both files."""
        return has_size(self.output, 4 * self.size * self.width) and is_whole_file(self.state_file)


def text_tokens(embedder: TextEmbedder, texts: Sequence[str]) -> list[list[int]]:
    """Tokenises texts without a prompt, a start or an end token. An unreadable one gets none."""
    tokenizer = embedder.model.tokenizer.changed(prompt="")
    sequences, faults = embedder.changed(tokenizer=tokenizer).tokenised(texts)
    own = tokenizer.text_span
    is_unreadable = faults["unreadable"].tolist()
    return [[] if bad else ids[own] for ids, bad in zip(sequences, is_unreadable, strict=True)]


def initial_counts(model: Model) -> np.ndarray:
    """Starts a count of each token with one unknown token, so that no text is too little."""
    return np.bincount([max(model.tokenizer.unknown_id, 0)], minlength=len(model.params["table"]))


def keep_student(build: Callable[[], Model], key: str, workspace: Workspace) -> str:
    """Writes a student to the work directory, unless an earlier run has, and returns its folder."""
    folder = f"{workspace.folder}/students/{key}"
    if not storage.exists(f"{folder}/config.json"):
        save_model(build(), folder, replace=True)
    if workspace.options.workdir:
        log.info("The student is in %s", folder)
    return folder


def make_student(
    samples: Iterable[Iterable[str]], workspace: Workspace, studied: int = STUDIED_TEXTS
) -> str:
    """Makes a student of the workspace's model, and returns its folder.

    Args:
        samples: Text of each language, of which the first `COUNTED_TEXTS` sentences are read. Of
            probable pairs, give the two sides: the teacher then encodes both of the same pairs.
        workspace: The teacher's.
        studied: About how many sentences of each sample the teacher encodes, evenly spaced.
    """
    teacher = workspace.encoder.embedder()
    counts = initial_counts(teacher.model)
    tasks = []
    for sample in samples:
        texts = list(itertools.islice(sample, COUNTED_TEXTS))
        ids = np.fromiter(itertools.chain.from_iterable(text_tokens(teacher, texts)), np.int64)
        counts += np.bincount(ids, minlength=len(counts))
        if texts and studied_layer(teacher.model):
            chosen = list(dict.fromkeys(texts[:: -(-len(texts) // studied)]))
            tasks.append(Study.plan(chosen, workspace.encoder, workspace.folder))
    workspace.run([Stage("Making a student", " sentences", tasks)])
    files = [task.state_file for task in tasks]
    key = key_of(workspace.encoder.key(counts.tobytes()), names_of(files))
    return keep_student(
        lambda: ClosedFormStudent(teacher.model, counts, files).to_model(), key, workspace
    )
