"""Brings a work directory of an earlier release up to date. No other module knows older formats.

`workdir.open_workdir` first upgrades the record in memory, to check that the run is the same. It
then upgrades the files, and writes the new `run.json` last. Every step can be repeated, so a
migration that is killed simply runs again. None renames a folder, which a bucket cannot do.

Format 1 of a work directory differs from format 2 in these ways:

- `run.json` holds a hash of a sample of each model's weights, and perhaps the full hash under a
  second name. Format 2 has the full hash alone.
- Ranking from `--init` may lack `rows_in_use.json`. Its checkpoints then hold the whole embedding
  matrix.
- Fine-tuning may have version 1 of `new_pieces.json`. It then trains no old subwords, its weights
  lack the shared affine map, and its shards have only one segmentation of each target.

File names and keys are spelt out here, since they belong to those formats and not to today's code.
"""

import contextlib
import hashlib
import json
import logging
import shutil
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from labse_jax import storage
from labse_jax.config.settings import default_bindings
from labse_jax.data.shards import PreparedGroup, read_shard, write_shard
from labse_jax.errors import UserError
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.translation_model import TranslationModel
from labse_jax.models.encoder import Params
from labse_jax.recipes.finetune.ngram_embeddings import SubwordNgrams
from labse_jax.sharding import hosts
from labse_jax.sharding.layout import Layout
from labse_jax.sharding.table import padded_rows
from labse_jax.training.checkpoints import Checkpoints, saved_steps
from labse_jax.training.loop import checkpoint_folder
from labse_jax.training.optimizer import Schedule, build_optimizer
from labse_jax.training.step import fresh_state

Record = dict[str, Any]

log = logging.getLogger(__name__)


def upgrade_record(stored: Record, models: Mapping[str, Model | TranslationModel]) -> Record:
    """Returns the content of a `run.json` in the current format. Nothing is written.

    Args:
        stored: The record as it was read.
        models: The models that the run is now given, by their names in the record. A sampled hash
            that matches one of them is replaced by that model's full hash. Any other stays, and so
            equals no full hash.
    """
    record = stored | {"settings": _add_missing_settings(stored["settings"])}
    if stored["format"] == 1:
        record |= {"format": 2, "inputs": _upgrade_model_hashes(stored["inputs"], models)}
    return record


def upgrade_files(
    workdir: str, stored: Record, start: Model | TranslationModel | None, layout: Layout
) -> None:
    """Rewrites the files of an older work directory, except its record, in the current formats.

    Every host must call this, after checking that the folder holds the run that it is given.

    Args:
        workdir: The folder.
        stored: Its `run.json` as it was read.
        start: The run's starting model.
        layout: The device mesh to restore checkpoints onto.
    """
    if stored["format"] > 1 or not isinstance(start, Model):
        return
    stages = stored["settings"]["Run.stages"]
    if stages == ["rank"] and hosts.is_first():
        _record_whole_embedding_matrix(workdir)
    if stages == ["finetune"]:
        _upgrade_finetuning(workdir, stored, start, layout)


def _add_missing_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Adds, with their defaults, the settings that are newer than the record's sections.

    The run's saved gin config lacks them too, so the defaults are what it resumes with.
    """
    sections = {name.partition(".")[0] for name in settings}
    defaults = json.loads(json.dumps(default_bindings()))
    missing = {
        name: value
        for name, value in defaults.items()
        if name not in settings and name.partition(".")[0] in sections
    }
    return settings | missing


def _upgrade_model_hashes(
    inputs: dict[str, Any], models: Mapping[str, Model | TranslationModel]
) -> dict[str, Any]:
    """Replaces each sampled hash by the full one: as recorded, or of the model that matches it."""
    inputs = dict(inputs)
    for name in ("miner", "starting model"):
        if f"{name}, in full" in inputs:
            inputs[name] = inputs.pop(f"{name}, in full")
        elif name in models and inputs.get(name) == _sampled_hash(models[name]):
            inputs[name] = models[name].fingerprint()
    return inputs


def _sampled_hash(model: Model | TranslationModel) -> str:
    """Computes format 1's SHA-256 of a model: its tokenizer, and about 256 rows of each weight."""
    if isinstance(model, TranslationModel):
        description = model.pieces.definition
    else:
        tokenizer = model.tokenizer
        parts = (tokenizer.definition, tokenizer.prompt, model.max_length, model.config.pooling)
        description = "\0".join(map(str, parts)).encode()
    digest = hashlib.sha256(description)
    for array in jax.tree.leaves(model.params):
        digest.update(array[:: max(1, len(array) // 256)].tobytes())
    return digest.hexdigest()[:32]


def _record_whole_embedding_matrix(workdir: str) -> None:
    """Writes a `rows_in_use.json` for all rows, if ranking has checkpoints but no such file."""
    path = f"{workdir}/vocabulary/rows_in_use.json"
    if saved_steps(checkpoint_folder(workdir, "rank")) and not storage.exists(path):
        storage.write_json(path, {"format": 1, "rows": None})


def _upgrade_finetuning(workdir: str, stored: Record, start: Model, layout: Layout) -> None:
    """Upgrades a fine-tuning run whose `new_pieces.json` has version 1, and writes that file last.

    The run gains an affine map that is the identity, so its model stays exactly the same.
    """
    path = f"{workdir}/vocabulary/new_pieces.json"
    scratch = f"{workdir}/migration"
    choice = storage.read_versioned(path, 2) if storage.exists(path) else None
    # No host may change anything before all have read the version.
    hosts.wait_for_all("read the subwords to migrate")
    if choice and choice["format"] == 1:
        log.info("Bringing %s up to date from an earlier release", workdir)
        params = _old_finetuning_shapes(choice["pieces"], stored["settings"], start)
        _stage_checkpoint_with_map(workdir, scratch, params, layout)
        if hosts.is_first():
            _install_staged_checkpoint(workdir, scratch)
            _add_map_to_best_weights(f"{workdir}/best/finetune.safetensors", start.config.width)
            _add_second_segmentation(workdir)
            storage.write_json(path, _upgrade_subword_choice(choice, stored["inputs"]))
    if hosts.is_first():
        _remove_folder(scratch)


def _upgrade_subword_choice(choice: Record, inputs: dict[str, Any]) -> Record:
    """Returns version 2 of `new_pieces.json`, with the values under which it acts as version 1.

    No subword counts as rare, no old one is trained, and every language counts as unknown.
    """
    texts = [name.removesuffix(" text") for name in inputs if name.endswith(" text")]
    return {
        "format": 2,
        "pieces": choice["pieces"],
        "common": len(choice["pieces"]),
        "retrained": [],
        "familiarity": {name: 0.0 for name in texts if name not in ("replay", "validation")},
    }


def _identity_map(width: int) -> Params:
    """Returns the parameters of the shared affine map. It is residual, so zeros change nothing."""
    return {"weights": np.zeros((width, width), np.float32), "bias": np.zeros(width, np.float32)}


def _old_finetuning_shapes(subwords: list[str], settings: dict[str, Any], start: Model) -> Params:
    """Returns the shapes of what version 1 trained: n-gram embeddings, and perhaps the layers."""
    rows = padded_rows(max(SubwordNgrams(subwords).count, 1))
    shapes: Params = {"ngram_table": jax.ShapeDtypeStruct((rows, start.config.width), np.float32)}
    if settings["Finetuning.train_layers"]:
        shapes["encoder"] = jax.tree.map(
            lambda weight: jax.ShapeDtypeStruct(weight.shape, np.float32), start.params["encoder"]
        )
    return shapes


def _train_state_spec(params: Params, layout: Layout) -> Any:
    """Returns the shapes and shardings of the step, these parameters and their AdamW moments."""
    # The schedule's values do not affect any shape.
    optimizer = build_optimizer(Schedule(1, 1.0))
    return layout.specs(jax.eval_shape(lambda p: fresh_state(optimizer, p), params))


def _stage_checkpoint_with_map(workdir: str, scratch: str, params: Params, layout: Layout) -> None:
    """Saves the newest readable checkpoint in `scratch`, with zeros for the map and its moments.

    The file `complete` there marks the copy as whole. From then on the old checkpoints may be
    gone, so they are not read again.

    Args:
        workdir: The work directory.
        scratch: The migration's folder in it.
        params: The shapes of the parameters in the old checkpoints.
        layout: The device mesh.
    """
    is_staged = storage.exists(f"{scratch}/complete")
    if hosts.is_first() and not is_staged:
        _remove_folder(scratch)
    hosts.wait_for_all("looked for a staged checkpoint")
    if is_staged:
        return
    with contextlib.closing(Checkpoints(checkpoint_folder(workdir, "finetune"))) as checkpoints:
        restored = checkpoints.restore(_train_state_spec(params, layout))
    if restored:
        state, position = restored
        width = params["ngram_table"].shape[1]
        spec = _train_state_spec(params | {"row_map": _identity_map(width)}, layout)
        with contextlib.closing(Checkpoints(f"{scratch}/finetune")) as staged:
            staged.save(int(state.step), _fill_with_zeros(state, spec, layout), position)
    hosts.wait_for_all("staged a checkpoint")
    if hosts.is_first():
        storage.write_bytes(f"{scratch}/complete", b"")


def _fill_with_zeros(state: Any, spec: Any, layout: Layout) -> Any:
    """Returns a tree shaped like `spec`, with the arrays of `state` and zeros for the rest."""
    arrays = dict(jax.tree.leaves_with_path(state))

    def array_or_zeros(path: Any, leaf: jax.ShapeDtypeStruct) -> Any:
        """Returns the state's array at this path, or else sharded zeros of the leaf's shape."""
        if path in arrays:
            return arrays[path]
        return layout.place(np.zeros(leaf.shape, leaf.dtype), leaf.sharding)

    return jax.tree.map_with_path(array_or_zeros, spec)


def _install_staged_checkpoint(workdir: str, scratch: str) -> None:
    """Deletes the old fine-tuning checkpoints, and copies the staged one to their folder."""
    folder = checkpoint_folder(workdir, "finetune")
    staged = f"{scratch}/finetune"
    for step in saved_steps(folder):
        _remove_folder(f"{folder}/{step}")
    for path in storage.files_under(staged):
        copy = folder + path.removeprefix(staged)
        with storage.open_bytes(path) as source, storage.whole_file(copy) as destination:
            shutil.copyfileobj(source, destination)


def _add_map_to_best_weights(path: str, width: int) -> None:
    """Adds the identity map to the safetensors file of the best weights so far, if there is one."""
    if not storage.exists(path):
        return
    try:
        tensors = safetensors.numpy.load(storage.read_bytes(path))
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}); choose another --workdir") from None
    tensors |= {f"row_map/{name}": value for name, value in _identity_map(width).items()}
    storage.write_bytes(path, safetensors.numpy.save(tensors))


def _add_second_segmentation(workdir: str) -> None:
    """Copies the column `target` to `other_cut` in every shard that lacks that column.

    With no rare subwords to leave out, a target's two segmentations are the same.
    """
    for manifest in storage.glob_in(workdir, "data/*/manifest.json"):
        group = PreparedGroup.read(manifest.rpartition("/")[0])
        for path, _ in group.shards("train") + group.shards("validation"):
            columns = read_shard(path)
            if "other_cut" not in columns:
                write_shard(path, columns | {"other_cut": columns["target"]})


def _remove_folder(folder: str) -> None:
    """Deletes a local folder or a bucket's prefix with all that it holds, if it exists."""
    if storage.exists(folder):
        storage.filesystem(folder).rm(folder, recursive=True)
