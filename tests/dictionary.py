"""Sentences in three languages, and a static model that knows their words' translations."""

import itertools
import random

import numpy as np

from labse_jax.model_folders.static import static_model
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer

_FRAMES = {
    "en": "The {} {} has {} the {} {} {}.",
    "de": "Der {0} {1} hat {5} den {3} {4} {2}.",
    "fr": "Le {1} {0} a {2} le {4} {3} {5}.",
}
_ADJECTIVES = "tired müde fatigué, friendly freundliche aimable, young junge jeune, sad traurige \
triste, clever kluge intelligent, careful vorsichtige prudent, famous berühmte célèbre, poor arme \
pauvre"
_PEOPLE = "teacher Lehrer professeur, farmer Bauer paysan, driver Fahrer chauffeur, cook Koch \
cuisinier, neighbour Nachbar voisin, doctor Arzt médecin, painter Maler peintre, fisherman Fischer \
pêcheur"
_VERBS = "bought gekauft acheté, sold verkauft vendu, found gefunden trouvé, lost verloren perdu, \
washed gewaschen lavé, hidden versteckt caché, forgotten vergessen oublié, broken zerbrochen cassé"
_COLOURS = "red roten rouge, green grünen vert, blue blauen bleu, yellow gelben jaune, black \
schwarzen noir, white weißen blanc, heavy schweren lourd, expensive teuren cher"
_THINGS = (
    "belt Gürtel ceinturon, coat Mantel manteau, basket Korb panier, carpet Teppich tapis, mirror \
Spiegel miroir, hammer Hammer marteau, pencil Bleistift crayon, umbrella Regenschirm parapluie"
)
_WAYS = "yesterday gestern hier, today heute maintenant, quickly schnell rapidement, secretly \
heimlich secrètement, finally endlich enfin, often oft souvent, slowly langsam lentement, \
unfortunately leider malheureusement"
_SLOTS = [
    [dict(zip(_FRAMES, entry.split(), strict=True)) for entry in slot.split(",")]
    for slot in (_ADJECTIVES, _PEOPLE, _VERBS, _COLOURS, _THINGS, _WAYS)
]


def sentences(count, seed=0):
    """Draws sentences that differ from each other in three words or more, each by language."""
    generator, chosen = random.Random(seed), []
    while len(chosen) < count:
        words = [generator.choice(slot) for slot in _SLOTS]
        if all(sum(a is not b for a, b in zip(words, x, strict=True)) >= 3 for x in chosen):
            chosen.append(words)
    return [
        {code: frame.format(*(word[code] for word in words)) for code, frame in _FRAMES.items()}
        for words in chosen
    ]


def dictionary_model():
    """Each entry's three words share one axis. All other words are unknown, or have zeros."""
    entries = list(itertools.chain(*_SLOTS))
    axes = {word: axis for axis, entry in enumerate(entries) for word in entry.values()}
    pieces = [*RESERVED, *axes, *"The has the Der hat den Le a le .".split()]
    pieces = list(dict.fromkeys(pieces))
    matrix = np.zeros((len(pieces), len(entries)), np.float32)
    for row, piece in enumerate(pieces):
        if piece in axes:
            matrix[row, axes[piece]] = 1
    return static_model(matrix, Tokenizer.from_pieces(pieces))
