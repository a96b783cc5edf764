"""Turns the arguments of `train` into a job that a worker can run. Called by job.sh.

Usage: stage.py FOLDER BUCKET_PREFIX NAME TRAIN_ARGS...

It fills FOLDER with `data/` (links to the local inputs, named by their content), `job.tar.gz` (this
checkout's code, the user's modules and the arguments), `id`, `workdir` and `plan` (its arguments).
"""

import argparse
import hashlib
import io
import sys
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from labse_jax import UserError, storage
from labse_jax.config.gin_files import load_settings
from labse_jax.errors import require
from labse_jax.formats.bucc_ids import sides_of
from labse_jax.formats.corpus_folder import parse_monolingual
from labse_jax.formats.sources import Source, parse_either, parse_source
from labse_jax.jobs.flags import add_flags, from_flags
from labse_jax.jobs.training.options import TrainOptions
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders import hub

ROOT = Path(__file__).parents[2]
CODE = ("labse_jax", "gin_configs", "launch", "pyproject.toml", "constraints.txt", "README.md")


def files_under(path: Path) -> Iterator[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return (file for file in found if file.is_file() and "__pycache__" not in file.parts)


class Uploads:
    def __init__(self, folder: Path, prefix: str) -> None:
        self._folder, self._prefix = folder, prefix

    def add(self, files: dict[str, str]) -> str:
        """Takes local paths by their name in the bucket, and gives their folder there."""
        contents = [(name, storage.fingerprint(path)) for name, path in files.items()]
        folder = f"data/{hashlib.sha256(repr(contents).encode()).hexdigest()[:20]}"
        for name, path in files.items():
            link = self._folder / folder / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(Path(path).resolve())
        return f"{self._prefix}/{folder}"

    def source(self, spec: str, source: Source) -> str:
        if source.task or "package:" in spec or all(map(storage.is_remote, source.paths)):
            return spec
        require(
            not any(map(storage.is_remote, source.paths)),
            f"{spec}: put both files in the bucket, or neither",
        )
        # gcloud would take brackets and the like in a name for a pattern.
        plain = str.maketrans(dict.fromkeys("[]*?#", "_"))
        folder = self.add(
            {
                f"{side}/{index:06d}/{Path(file).name.translate(plain)}": file
                for index, part in enumerate(source.files)
                for side, path in enumerate(part)
                for file in (path, *sides_of(path).values())
            }
        )
        names = "*.gold" if sides_of(source.paths[0]) else "*"
        patterns = ",".join(f"{folder}/{side}/*/{names}" for side in range(len(source.files[0])))
        if source.columns:
            patterns += ":" + ",".join(
                x if isinstance(x, str) else str(x + 1) for x in source.columns
            )
        named = set(source.languages) != {UNKNOWN}
        return f"{'-'.join(source.tags)}={patterns}" if named else patterns

    def model(self, name: str) -> str:
        if not Path(name).expanduser().is_dir():
            return name
        folder = hub.locate(name)
        return self.add({str(file.relative_to(folder)): str(file) for file in files_under(folder)})


def users_modules(names: Sequence[str]) -> Iterator[Path]:
    """The modules that a gin file imports from the current folder."""
    for name in names:
        for path in (Path(name.partition(".")[0] + ending) for ending in ("", ".py")):
            yield from (file for file in files_under(path) if file.suffix == ".py")


def stage(folder: Path, prefix: str, name: str, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("labse-jax train", allow_abbrev=False)
    add_flags(parser, TrainOptions)
    args = from_flags(parser.parse_args([f"--workdir={prefix}/{name}", *arguments]))
    require(storage.is_remote(args.workdir), "--workdir must be in a bucket: gs://...")
    require(not (args.pod or args.coordinator), "the launcher joins the hosts itself")
    require(not args.prepare_only, "--prepare_only needs no TPU: use launch/local.sh")
    require(not (args.beam or args.beam_options), "Beam needs no TPU: run it with --prepare_only")
    settings, config = load_settings(args.gin_file, args.gin_bindings, {})
    corpus, uploads = settings.corpus, Uploads(folder, prefix)
    content = {
        str(file.relative_to(ROOT)): file.read_bytes()
        for part in CODE
        for file in files_under(ROOT / part)
    }
    content |= {f"user/{path}": path.read_bytes() for path in users_modules(config["imports"])}
    content["user/job.gin"] = config["text"].encode()

    # Shipped files keep their names, by which a run knows them in any later release.
    shipped = all(file.endswith(".gin") for file in config["files"])
    remote = [f"--gin_file={file}" for file in (config["files"] if shipped else ["job.gin"])]
    bindings = [f"--gin_bindings={binding}" for binding in args.gin_bindings]
    remote += [*bindings, f"--workdir={args.workdir}", *["--skip_bad_rows"] * args.skip_bad_rows]
    # An upload keeps the file's name, but not its folder.
    remote += [f"--encoding={Path(value).name}" for value in args.encoding]
    texts = "pairs", "mono", "replay", "validation"
    specs = {flag: vars(args)[flag] or vars(corpus)[flag] for flag in texts}
    specs["selected"] = args.selected or settings.translation.selected
    require(specs["pairs"] or specs["mono"], "there is no text: give --pairs or --mono")
    parsers = {
        **dict.fromkeys(("pairs", "selected", "validation"), lambda spec: [parse_source(spec, 2)]),
        "mono": parse_monolingual,
        "replay": lambda spec: [parse_either(spec)],
    }
    for flag, parse in parsers.items():
        for spec in specs[flag]:
            # A folder in the bucket keeps its one name, however many languages it holds.
            staged = dict.fromkeys(uploads.source(spec, source) for source in parse(spec))
            remote += [f"--{flag}={text}" for text in staged]
    local = [*(f"--gin_file={file}" for file in args.gin_file), *bindings]
    if init := args.init or settings.run.init:
        remote.append(f"--init={uploads.model(init)}")
        local.append(f"--init={init}")
    if miner := args.miner or settings.ranking.miner:
        remote.append(f"--miner={uploads.model(miner)}")
    if (file := settings.vocabulary.file) and not storage.is_remote(file):
        uploaded = f"{uploads.add({'tokenizer.json': file})}/tokenizer.json"
        remote.append(f"--gin_bindings=Vocabulary.file = {uploaded!r}")

    # Ended by NUL, the one character that an argument cannot hold; no shell ever parses them.
    content["arguments"] = "".join(f"{argument}\0" for argument in remote).encode()
    (folder / "plan").write_text("".join(f"{argument}\0" for argument in local))
    (folder / "workdir").write_text(args.workdir)
    (folder / "id").write_text(hashlib.sha256(repr(content).encode()).hexdigest()[:12])
    with tarfile.open(folder / "job.tar.gz", "w:gz") as archive:
        for member, data in content.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    try:
        stage(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:])
    except (UserError, OSError) as error:
        sys.exit(f"tpu.sh: {error}")
