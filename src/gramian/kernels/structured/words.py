"""The kernel on the words of texts, weighted by TF-IDF."""

from __future__ import annotations

import dataclasses
import hashlib
import re
import reprlib
import threading
import weakref
from typing import Any, ClassVar

import numpy as np

from gramian.data.hashing import Hashes, mixed
from gramian.data.parsing.text import in_word, normalised, stands_alone
from gramian.data.rows import Rows
from gramian.kernels.base import Kernel
from gramian.kernels.declarations import PROVEN_FROM_0_TO_1
from gramian.kernels.points import squared_norms
from gramian.kernels.structured.counted import Piece, find, moved, tally
from gramian.kernels.structured.counts import CountKernel, Occurrences
from gramian.kernels.structured.strings import Spectrum, code_points, texts_of
from gramian.runtime import Floats, Indices
from gramian.runtime.arguments import whole

MAX_NGRAMS = 10
_WORD_CHARACTER = re.compile(r"\w")
_SPACES = re.compile(r"\s\s+")
_IN_ASCII_WORD = np.array([bool(_WORD_CHARACTER.match(chr(code))) for code in range(128)])


class Vocabulary:
    """The sorted hashes of the terms in some training texts, and their inverse frequencies.

    It is far too long for a kernel's text, which holds its `name`, a digest of the content. The
    name is known for as long as the vocabulary is in use, and a model file holds both.

    Attributes:
        any_script: Whether words were found by Unicode's rules. Before model format 3 they were
            runs of what Python's `\\w` matches, in texts that were not normalised.
    """

    terms: Hashes
    idf: Floats
    any_script: bool
    name: str
    _in_use: ClassVar[weakref.WeakValueDictionary[str, Vocabulary]] = weakref.WeakValueDictionary()
    _lock = threading.Lock()

    def __new__(cls, terms: Any, idf: Any, any_script: bool = False) -> Vocabulary:
        self = super().__new__(cls)
        self.any_script = bool(any_script)
        self.terms, self.idf = np.array(terms, "<u8"), np.array(idf, "<f8")
        paired = self.terms.ndim == 1 and self.terms.shape == self.idf.shape
        ordered = paired and (self.terms[1:] > self.terms[:-1]).all()
        if not (ordered and ((self.idf >= 1) & (self.idf < 1e3)).all()):
            raise ValueError("A vocabulary needs sorted terms, and a weight from 1 up for each.")
        self.terms.flags.writeable = self.idf.flags.writeable = False
        content = self.terms.tobytes() + self.idf.tobytes() + b"u" * self.any_script
        self.name = hashlib.sha256(content).hexdigest()[:16]
        with cls._lock:
            return cls._in_use.setdefault(self.name, self)

    @classmethod
    def named(cls, name: object) -> Vocabulary:
        if (found := cls._in_use.get(name) if isinstance(name, str) else None) is None:
            raise ValueError(
                f"The vocabulary {reprlib.repr(name)} belongs to no model that is loaded. Write "
                "vocabulary='auto' to take it from the training rows."
            )
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.terms, self.idf, self.any_script)

    def __repr__(self) -> str:
        return repr(self.name)


@dataclasses.dataclass(frozen=True, repr=False)
class Tfidf(CountKernel):
    """The cosine similarity of two texts' words and runs of words, weighted by TF-IDF.

    A word is two or more letters with their marks, digits or underscores, in any case and Unicode
    form. In scripts without spaces, such as Chinese and Thai, each character counts as a word. On
    ASCII text the kernel equals the inner product of scikit-learn's
    `TfidfVectorizer(ngram_range=(1, ngrams))` with the same other arguments.

    Args:
        ngrams: The longest run of words that is a term: 2 gives words and pairs of words.
        min_df: A term counts only if at least this many training texts have it.
        sublinear_tf: Whether a term that occurs n times counts as 1 + log(n), and not as n.
        vocabulary: "auto" takes the terms and their weights from the training rows. A fitted
            model's kernel has the name of its vocabulary here.
        count_unseen: Whether terms outside the vocabulary add to a text's length, each like the
            rarest in it. New texts then look no more alike to the training texts than those do to
            each other, so that leave-one-out scores are on the scale of later ones.
        characters: If above 0, the terms are the runs of so many characters, as with
            `analyzer="char"`, and `ngrams` is not used. They bridge spellings and word forms.

    Examples:
        >>> Tfidf()(["Good tea", "good tea!", "bad tea", "no"])[0].round(2)
        array([1. , 1. , 0.2, 0. ])
    """

    ngrams: int = 2
    min_df: int = 1
    sublinear_tf: bool = True
    vocabulary: Any = "auto"
    count_unseen: bool = False
    characters: int = 0
    _guarantees = PROVEN_FROM_0_TO_1

    def __post_init__(self) -> None:
        self._set(ngrams=whole("ngrams", self.ngrams, 1, MAX_NGRAMS))
        self._set(min_df=whole("min_df", self.min_df, 1, 10**9))
        self._set(characters=whole("characters", self.characters, 0, MAX_NGRAMS))
        for name in ("sublinear_tf", "count_unseen"):
            if not isinstance(flag := getattr(self, name), bool | np.bool):
                raise ValueError(f"{name} must be True or False, not {flag!r}.")
            self._set(**{name: bool(flag)})
        if not isinstance(self.vocabulary, Vocabulary) and str(self.vocabulary) != "auto":
            self._set(vocabulary=Vocabulary.named(self.vocabulary))

    def _resolve(self, rows: Rows, weights: Floats | None) -> Kernel:
        if isinstance(self.vocabulary, Vocabulary):
            return self
        if weights is None:
            shares = np.ones(rows.shape[0])
        else:  # A weight counts as so many copies of its row, and any above 0 as at least one.
            rows, shares = rows[np.flatnonzero(weights)], weights[weights > 0]
            shares = np.maximum(shares / min(1, shares.mean()), 1)
        groups: list[Any] = []
        done = 0
        for terms, counts in self._pieces(rows):
            own, done = shares[done : done + counts.shape[0]], done + counts.shape[0]
            sums = np.bincount(counts.indices, own.repeat(np.diff(counts.indptr)), len(terms))
            groups.append((terms, np.arange(len(terms)), sums))
        terms, having = tally(groups)
        kept = having >= self.min_df
        idf = np.log((1 + shares.sum()) / (1 + having[kept])).clip(0) + 1
        return dataclasses.replace(self, vocabulary=Vocabulary(terms[kept], idf, any_script=True))

    def _items(self, rows: Rows) -> tuple[list[Any], Indices]:
        texts, lengths = texts_of(rows, self)
        # A word takes three characters or more, which are each hashed too. Other scripts' take one.
        plain = np.fromiter(map(str.isascii, texts), bool, len(texts))
        return texts, lengths if self.characters else lengths * (1 + self.ngrams) // (1 + 2 * plain)

    def _occurrences(self, items: list[Any]) -> Occurrences:
        any_script = getattr(self.vocabulary, "any_script", True)
        items = list(map(normalised, items)) if any_script else items
        if self.characters:
            texts = [_SPACES.sub(" ", text.lower()) for text in items]
            return Spectrum(self.characters)._occurrences(texts)
        owners, words = _words(items, any_script)
        found, runs = [(owners, words)], words
        for more in range(1, min(self.ngrams, len(words))):
            runs = mixed(mixed(runs[:-1]) + words[more:])
            within = owners[more:] == owners[:-more]
            found.append((owners[more:][within], runs[within]))
        owners, terms = map(np.concatenate, zip(*found, strict=True))
        return owners, terms, np.ones(len(terms))

    def _weighted(self, piece: Piece) -> Piece:
        terms, counts = piece
        places, known = find(terms, self.vocabulary.terms)
        idf = np.full(len(terms), self.count_unseen * self.vocabulary.idf.max(initial=1))
        idf[known] = self.vocabulary.idf[places[known]]
        counts = counts.copy()
        if self.sublinear_tf:
            counts.data = 1 + np.log(counts.data)
        counts.data *= idf[counts.indices]
        lengths = np.sqrt(squared_norms(counts))
        counts = moved(counts, np.where(known, np.cumsum(known) - 1, -1), int(known.sum()))
        counts.data /= lengths.repeat(np.diff(counts.indptr))
        return terms[known], counts


def vocabularies(kernel: Kernel) -> list[Vocabulary]:
    """Those that the kernel's text names, which must be in use when it is parsed."""
    return [value for value in kernel.get_params().values() if isinstance(value, Vocabulary)]


def _words(texts: list[str], any_script: bool) -> tuple[Indices, Hashes]:
    """The row and the hash of each word, in order. Stored vocabularies rely on these hashes."""
    codes, lengths = code_points([text.lower() + " " for text in texts])
    inside, alone = _IN_ASCII_WORD.take(codes, mode="clip"), np.zeros(len(codes), bool)
    if len(foreign := np.flatnonzero(codes > 127)):
        distinct, places = np.unique(codes[foreign], return_inverse=True)
        kinds = [
            (in_word(c), stands_alone(c)) if any_script else (_WORD_CHARACTER.match(c), False)
            for c in map(chr, distinct.tolist())
        ]
        inside[foreign], alone[foreign] = np.array(kinds, bool)[places].T
    # The text ends in a space, which `roll` brings before the first character.
    joined = inside & ~alone
    joined &= np.roll(joined, 1)
    starts, stops = np.flatnonzero(inside & ~joined), np.flatnonzero(inside & ~np.roll(joined, -1))
    sizes = stops + 1 - starts
    firsts = np.cumsum(sizes) - sizes
    letters = codes[inside].astype(np.int64)
    letters += (np.arange(len(letters)) - firsts.repeat(sizes)) << 32
    hashes, kept = np.add.reduceat(mixed(letters), firsts), (sizes > 1) | alone[starts]
    return np.cumsum(lengths).searchsorted(starts[kept], "right"), hashes[kept]
