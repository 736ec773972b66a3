"""The stage that finds each piece's hypotheses: freely where that is enough, and otherwise by ever firmer means.

a free search -> again with stand-ins for what was lost -> a search that has to write every stand-in
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from seq2seq.caching import cached_property
from seq2seq.inference import scoring
from seq2seq.inference.decoding import BatchDecoder
from seq2seq.inference.lines import Line, Piece
from seq2seq.inference.options import DecodingOptions
from seq2seq.kernels import Workers
from seq2seq.search.decoding import Hypothesis
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize

if TYPE_CHECKING:
    from seq2seq.inference.constraints import ConstrainedDecoder
    from seq2seq.inference.real_text import PieceMaker

_Place = tuple[Line, int]  # a line, and the index of one of its pieces


class Searcher:
    def __init__(self, loaded: LoadedModel, workers: Workers) -> None:
        self._loaded, self._workers, self._target = loaded, workers, loaded.tokenizers.target
        self._decoder = BatchDecoder(loaded, workers)

    def search(self, lines: Sequence[Line], options: DecodingOptions, maker: PieceMaker | None) -> None:
        """Give each piece its hypotheses. One gets none only if no output with its placeholders can be found."""
        self._search([(line, piece) for line in lines for piece in line.pieces], options)
        if maker is None or options.sampling:
            return
        protected = [(line, index) for line in lines for index, piece in enumerate(line.pieces) if piece.protected]
        unfaithful = [(line, index) for line, index in protected if not self._keep_faithful(line.pieces[index])]
        self._try_again(unfaithful, maker.with_all_masked, maker, options)
        unanswered = [(line, index) for line, index in unfaithful if not line.pieces[index].hypotheses]
        self._try_again(unanswered, maker.with_none_masked, maker, options)
        for line, index in unfaithful:
            self._choose_forms(line.pieces[index])

    def _search(self, pieces: Sequence[tuple[Line, Piece]], options: DecodingOptions) -> None:
        free, constrained = [], []
        for line, piece in pieces:
            if piece.protected and not piece.protected.has_words and (copy := self._copy(piece)):
                piece.hypotheses = [copy]
                continue
            # Only a search with constraints keeps placeholders in their order.
            if not (line.masked and any(one in piece.stand_ins for one in line.masked.stand_ins)):
                free.append(piece)
            if line.scan or piece.terms or piece.stand_ins:
                constrained.append((line, piece))
        for piece, hypotheses in zip(free, self._decoder.search(free, options), strict=True):
            if piece.stand_ins:  # It has the whole beam, in which a runner-up may have what the best has lost.
                hypotheses = [one for one in hypotheses if piece.has_stand_ins(self._text(one))] or hypotheses
            piece.hypotheses = hypotheses[: options.nbest]
        constrained = [(line, piece) for line, piece in constrained if line.scan or not self._is_done(piece)]
        if constrained:
            self._constrained_decoder.enforce(constrained, options)
        for _, piece in constrained:
            if piece.protected and piece.stand_ins:
                piece.hypotheses = [one for one in piece.hypotheses if piece.has_stand_ins(self._text(one))]

    def _is_done(self, piece: Piece) -> bool:
        return not piece.terms and all(piece.has_stand_ins(self._text(one)) for one in piece.hypotheses)

    def _copy(self, piece: Piece) -> Hypothesis | None:
        """Return a piece of nothing but stand-ins as its own translation, since a model would make words up."""
        assert piece.protected
        assert piece.protected.masked
        copy = Hypothesis(0.0, 0.0, self._target.encode([piece.protected.masked.text])[0][:-1], capped=False)
        return copy if self._target.unknown not in copy.tokens else None

    def _keep_faithful(self, piece: Piece) -> bool:
        """Tell whether the best hypothesis has all that it should. If it does, drop the others that do not."""
        protected = piece.protected
        assert protected
        if not protected.has_something_to_keep:
            return True
        if not (piece.hypotheses and protected.is_faithful(self._text(piece.hypotheses[0]))):
            return False
        best, *others = piece.hypotheses
        piece.hypotheses = [best, *(one for one in others if protected.is_faithful(self._text(one)))]
        return True

    def _try_again(
        self,
        places: Sequence[_Place],
        remake: Callable[[Line, Piece], Piece],
        maker: PieceMaker,
        options: DecodingOptions,
    ) -> None:
        """Search for another form of these pieces. It takes a piece's place if it gets a hypothesis."""
        if not places:
            return
        remade = [(line, index, remake(line, line.pieces[index])) for line, index in places]
        remade = [
            (line, index, new)
            for line, index, new in remade
            if new.stand_ins != line.pieces[index].stand_ins or new.text != line.pieces[index].text
        ]
        maker.encode([piece for _, _, piece in remade])
        self._search([(line, piece) for line, _, piece in remade], options)
        for line, index, piece in remade:
            if piece.hypotheses:
                line.pieces[index] = piece

    def _choose_forms(self, piece: Piece) -> None:
        """Of a masked term's translations, such as rot, rote and roten, put in the likeliest by the model."""
        if not (piece.protected and piece.hypotheses):
            return
        output, source = self._text(piece.hypotheses[0]), piece.protected.tags.attach(piece.protected.sentence.text)
        for index, place in piece.protected.masked_terms:
            if len(place.term.translations) > 1:
                choices = [piece.protected.with_original(index, form) for form in place.term.translations]
                texts = [choice.restore(output) or "" for choice in choices]
                pairs = scoring.encode_pairs(self._loaded, [source] * len(texts), texts)
                scores = scoring.log_probs(self._loaded, self._workers, pairs)
                piece.protected = choices[scores.index(max(scores))]

    def _text(self, hypothesis: Hypothesis) -> str:
        return normalize(self._target.decode(hypothesis.tokens))

    @cached_property
    def _constrained_decoder(self) -> ConstrainedDecoder:
        from seq2seq.inference.constraints import ConstrainedDecoder  # A plain line does not wait for this.

        return ConstrainedDecoder(self._decoder, self._target)
