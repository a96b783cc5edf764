"""Turns the arguments of `train` into a job that a worker can run. Called by job.sh.

Usage: stage.py FOLDER BUCKET_PREFIX NAME TRAIN_ARGS...

It fills FOLDER with:

    data/       Links to the local inputs, named by their content, for job.sh to upload.
    job.tar.gz  This checkout's code, the user's modules, and the arguments for the worker.
    id          A hash of that archive's content.
    workdir     The run's folder in the bucket.
    plan        The arguments for `labse-jax plan` on this machine.
"""

import argparse
import hashlib
import io
import sys
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from labse_jax import UserError, storage
from labse_jax.config.gin_files import load_settings
from labse_jax.config.settings import Settings
from labse_jax.errors import require
from labse_jax.formats.bucc_ids import sides_of
from labse_jax.formats.corpus_folder import parse_monolingual
from labse_jax.formats.sources import Source, parse_either, parse_source
from labse_jax.jobs.flags import add_flags, from_flags
from labse_jax.jobs.training.options import TrainOptions
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders import hub

ROOT = Path(__file__).parents[2]
# What a worker needs of this checkout.
CODE = ("labse_jax", "gin_configs", "launch", "pyproject.toml", "constraints.txt", "README.md")
# gcloud would take these characters in a file's name for a pattern.
_WITHOUT_WILDCARDS = str.maketrans(dict.fromkeys("[]*?#", "_"))
# By flag, the function that turns one of its values into sources of text.
_TEXT_PARSERS: dict[str, Callable[[str], list[Source]]] = {
    "pairs": lambda spec: [parse_source(spec, 2)],
    "selected": lambda spec: [parse_source(spec, 2)],
    "validation": lambda spec: [parse_source(spec, 2)],
    "mono": parse_monolingual,
    "replay": lambda spec: [parse_either(spec)],
}


class Uploads:
    """Links local inputs into the staging folder, and tells where they will be in the bucket."""

    def __init__(self, staging_folder: Path, bucket_prefix: str) -> None:
        self._staging_folder = staging_folder
        self._bucket_prefix = bucket_prefix

    def add_files(self, paths_by_name: dict[str, str]) -> str:
        """Stages local files under these names, and returns their folder in the bucket.

        The folder is named by a hash of the names and contents, so equal inputs share one.
        """
        contents = [(name, storage.fingerprint(path)) for name, path in paths_by_name.items()]
        folder = f"data/{hashlib.sha256(repr(contents).encode()).hexdigest()[:20]}"
        for name, path in paths_by_name.items():
            link = self._staging_folder / folder / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(Path(path).resolve())
        return f"{self._bucket_prefix}/{folder}"

    def add_text(self, spec: str, source: Source) -> str:
        """Stages a source of text, and returns the argument that names it on a worker.

        Args:
            spec: The user's argument, such as `en-de=pairs.tsv:3,4`.
            source: One of the sources that it stands for.
        """
        is_remote = [storage.is_remote(path) for path in source.paths]
        if source.task or "package:" in spec or all(is_remote):
            return spec
        require(not any(is_remote), f"{spec}: put both files in the bucket, or neither")
        folder = self.add_files(_name_text_files(source))
        # A BUCC gold file finds the two files of sentences beside it.
        names = "*.gold" if sides_of(source.paths[0]) else "*"
        sides = range(len(source.files[0]))
        argument = ",".join(f"{folder}/{side}/*/{names}" for side in sides)
        if source.columns:
            argument += ":" + ",".join(map(_column_argument, source.columns))
        if set(source.languages) != {UNKNOWN}:
            argument = f"{'-'.join(source.tags)}={argument}"
        return argument

    def add_model(self, name: str) -> str:
        """Stages a local model and returns its folder in the bucket. Any other name is kept."""
        if not Path(name).expanduser().is_dir():
            return name
        folder = hub.locate(name)
        return self.add_files(
            {file.relative_to(folder).as_posix(): str(file) for file in _files_under(folder)}
        )


def _name_text_files(source: Source) -> dict[str, str]:
    """Names a source's files `SIDE/INDEX/NAME`, so that a pattern lists a side's files in order."""
    paths_by_name = {}
    for index, part in enumerate(source.files):
        for side, path in enumerate(part):
            for file in (path, *sides_of(path).values()):
                name = Path(file).name.translate(_WITHOUT_WILDCARDS)
                paths_by_name[f"{side}/{index:06d}/{name}"] = file
    return paths_by_name


def _column_argument(column: int | str) -> str:
    """Spells a column as the command line does: by its name, or counting from 1."""
    return column if isinstance(column, str) else str(column + 1)


def _files_under(path: Path) -> Iterator[Path]:
    """Yields a file itself, or all files below a folder in order, without Python's caches."""
    candidates = sorted(path.rglob("*")) if path.is_dir() else [path]
    return (file for file in candidates if file.is_file() and "__pycache__" not in file.parts)


def stage(folder: Path, prefix: str, name: str, arguments: Sequence[str]) -> None:
    """Fills a staging folder with all that a TPU worker needs to run `train`.

    Args:
        folder: The staging folder, whose content the module's docstring lists.
        prefix: The folder in the bucket that holds uploads and runs.
        name: The run's name, which gives its default work directory.
        arguments: The user's arguments for `train`.
    """
    options = _parse_options([f"--workdir={prefix}/{name}", *arguments])
    settings, config = load_settings(options.gin_file, options.gin_bindings, {})
    uploads = Uploads(folder, prefix)
    worker_arguments = [
        *_setting_arguments(options, config),
        *_text_arguments(options, settings, uploads),
        *_model_arguments(options, settings, uploads),
    ]
    members = _code_members(config)
    members["arguments"] = _join_arguments(worker_arguments)
    _write_archive(folder / "job.tar.gz", members)
    job_id = hashlib.sha256(repr(members).encode()).hexdigest()[:12]
    (folder / "id").write_text(job_id, "utf-8")
    (folder / "workdir").write_text(options.workdir, "utf-8")
    (folder / "plan").write_bytes(_join_arguments(_plan_arguments(options, settings)))


def _parse_options(arguments: Sequence[str]) -> TrainOptions:
    """Parses `train`'s arguments, and refuses those that make no sense on a TPU."""
    parser = argparse.ArgumentParser("labse-jax train", allow_abbrev=False)
    add_flags(parser, TrainOptions)
    options = from_flags(parser.parse_args(arguments))
    require(storage.is_remote(options.workdir), "--workdir must be in a bucket: gs://...")
    require(not (options.pod or options.coordinator), "the launcher joins the hosts itself")
    require(not options.prepare_only, "--prepare_only needs no TPU: use launch/local.sh")
    uses_beam = options.beam or options.beam_options
    require(not uses_beam, "Beam needs no TPU: run it with --prepare_only")
    return options


def _setting_arguments(options: TrainOptions, config: dict[str, Any]) -> list[str]:
    """Returns the worker's arguments that name no upload."""
    # Shipped files keep their names, by which a run knows them in any later release.
    are_all_shipped = all(file.endswith(".gin") for file in config["files"])
    gin_files = config["files"] if are_all_shipped else ["job.gin"]
    arguments = [*_gin_arguments(gin_files, options.gin_bindings), f"--workdir={options.workdir}"]
    if options.skip_bad_rows:
        arguments.append("--skip_bad_rows")
    # An upload keeps the file's name, but not its folder.
    return arguments + [f"--encoding={Path(value).name}" for value in options.encoding]


def _text_arguments(options: TrainOptions, settings: Settings, uploads: Uploads) -> list[str]:
    """Stages the text that the flags, or else the gin files, name, and returns its arguments."""
    corpus = settings.corpus
    specs_by_flag = {
        "pairs": options.pairs or corpus.pairs,
        "selected": options.selected or settings.translation.selected,
        "validation": options.validation or corpus.validation,
        "mono": options.mono or corpus.mono,
        "replay": options.replay or corpus.replay,
    }
    has_text = specs_by_flag["pairs"] or specs_by_flag["mono"]
    require(has_text, "there is no text: give --pairs or --mono")
    arguments = []
    for flag, specs in specs_by_flag.items():
        for spec in specs:
            staged = [uploads.add_text(spec, source) for source in _TEXT_PARSERS[flag](spec)]
            # A folder in the bucket keeps its one name, however many languages it holds.
            arguments += [f"--{flag}={text}" for text in dict.fromkeys(staged)]
    return arguments


def _model_arguments(options: TrainOptions, settings: Settings, uploads: Uploads) -> list[str]:
    """Stages the initial model, the miner and the tokenizer, and returns their arguments."""
    arguments = []
    init = options.init or settings.run.init
    if init:
        arguments.append(f"--init={uploads.add_model(init)}")
    miner = options.miner or settings.ranking.miner
    if miner:
        arguments.append(f"--miner={uploads.add_model(miner)}")
    tokenizer = settings.vocabulary.file
    if tokenizer and not storage.is_remote(tokenizer):
        uploaded = f"{uploads.add_files({'tokenizer.json': tokenizer})}/tokenizer.json"
        arguments.append(f"--gin_bindings=Vocabulary.file = {uploaded!r}")
    return arguments


def _plan_arguments(options: TrainOptions, settings: Settings) -> list[str]:
    """Returns the arguments of `labse-jax plan`, which runs here and so takes local paths."""
    arguments = _gin_arguments(options.gin_file, options.gin_bindings)
    init = options.init or settings.run.init
    if init:
        arguments.append(f"--init={init}")
    return arguments


def _gin_arguments(files: Sequence[str], bindings: Sequence[str]) -> list[str]:
    """Spells gin files and bindings as flags."""
    return [
        *(f"--gin_file={file}" for file in files),
        *(f"--gin_bindings={binding}" for binding in bindings),
    ]


def _join_arguments(arguments: Sequence[str]) -> bytes:
    """Ends each argument with NUL, the one character that none can hold. No shell parses them."""
    return "".join(f"{argument}\0" for argument in arguments).encode()


def _code_members(config: dict[str, Any]) -> dict[str, bytes]:
    """Returns, by name in the archive, this checkout's code and the user's modules and gin text."""
    members = {}
    for entry in CODE:
        for file in _files_under(ROOT / entry):
            members[file.relative_to(ROOT).as_posix()] = file.read_bytes()
    for file in _user_modules(config["imports"]):
        members[f"user/{file.as_posix()}"] = file.read_bytes()
    members["user/job.gin"] = config["text"].encode()
    return members


def _user_modules(imports: Sequence[str]) -> Iterator[Path]:
    """Yields the Python files of the modules and packages that gin imports from this folder."""
    for module in imports:
        top_level = module.partition(".")[0]
        for path in (Path(top_level), Path(f"{top_level}.py")):
            yield from (file for file in _files_under(path) if file.suffix == ".py")


def _write_archive(path: Path, members: dict[str, bytes]) -> None:
    """Writes a .tar.gz file with these names and contents."""
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


if __name__ == "__main__":
    try:
        stage(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:])
    except (UserError, OSError) as error:
        sys.exit(f"tpu.sh: {error}")
